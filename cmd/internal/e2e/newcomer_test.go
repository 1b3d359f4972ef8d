package e2e

import (
	"strings"
	"syscall"
	"testing"
)

func TestAHeadSaysHowCommandsFindItAndRaisesNoFalseAlarm(t *testing.T) {
	head := newMachine(t).start("head --data-dir head --listen 127.0.0.1:0")
	head.Prints("leading the cluster")
	head.signal(syscall.SIGTERM).exits(0)
	if !strings.Contains(head.Output(), "export MUSTER_ADDRESS="+head.address()) {
		t.Errorf("the head does not say how commands find it:\n%s", head.Output())
	}
	for _, alarm := range []string{"ERROR", "WARN\traft\theartbeat"} {
		if strings.Contains(head.Output(), alarm) {
			t.Errorf("a head that started and stopped in good order logged %q:\n%s", alarm, head.Output())
		}
	}
}

func TestANodeThatFindsNoHeadPointsAtItsListenFlag(t *testing.T) {
	m := newMachine(t).with("MUSTER_TOKEN=" + strings.Repeat("1", 64))
	node := m.start("node --name a --data-dir a --join", m.headAddress("127.0.0.1"))
	if warning := node.Prints("trying again.*\n"); !strings.Contains(warning, "the head's --listen") {
		t.Error(warning)
	}
}
