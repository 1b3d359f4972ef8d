//go:build faults

package heads

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/client"
)

func TestEveryHeadIsReplacedWhileAJobRuns(t *testing.T) {
	r := newRig(t)
	a, b, c := address(), address(), address()
	first := r.start("head --data-dir a0 --listen %s", a)
	node := r.startNode("a", a)
	idle := r.dial(a)
	r.sleeper(idle, "keep", 1, 0)

	muster := func(line string, args ...any) *process {
		return r.start("muster head %s --address %s,%s,%s", fmt.Sprintf(line, args...), a, b, c)
	}
	muster("remove %s", a).exits(1, "the only head that votes")
	muster("add %s", b).exits(1, "start it first")
	founder := r.start("head --data-dir own --listen %s", b).prints("leading")
	r.start("muster head add %s --address %s", b, a).exits(1, "has a ledger of its own")
	founder.kill()
	slow := r.start("head --data-dir b0 --listen %s --standby --timeouts slow", b).prints("muster head add")
	muster("add %s", b).exits(1, "start it with the leader's, --timeouts default")
	slow.kill()

	second := r.start("head --data-dir b0 --listen %s --standby", b).prints("muster head add")
	third := r.start("head --data-dir c0 --listen %s --standby", c).prints("muster head add")
	muster("add %s", b).exits(0, "2 of 2 heads answer")
	muster("add %s", c).exits(0, c+" +FOLLOWER")
	muster("add %s", c).exits(0, c+" +FOLLOWER")
	node.prints(fmt.Sprintf(`joined the cluster.*%s.*%s.*%s`, a, b, c))

	third.kill()
	muster("remove %s", b).exits(1, "only 1 of 2 heads would answer")
	third.again().prints("listening")
	muster("remove %s", a).exits(0, "is removed") // It leads.
	first.kill()
	muster("remove %s", a).exits(1, "not found")
	muster("remove %s", b).exits(0, c+" +LEADER")
	second.kill()

	// The client and the node were only ever given the first head, and only that was given the job's folder.
	r.create(idle, "after")
	r.hasGroups(idle, "keep", "after")
	r.undisturbed()
	r.startNode("b", c)
	node.kill()
	r.started("keep", 2)
}

func TestHeadThatNeverCatchesUpHoldsUpNothing(t *testing.T) {
	r, at, other := newRig(t), address(), address()
	r.start("head --data-dir head --listen %s", at)
	r.startNode("a", at)
	c := r.dial(at)
	_, err := c.Create(r.ctx, bulky("large"), client.Detached())
	r.check(err)
	r.smallDisk("other")
	r.start("head --data-dir other --listen %s --standby", other).prints("listening")
	r.fill("other")
	r.start("muster head add %s --address %s", other, at).prints("has not caught up: .* is full")
	r.sleeper(c, "keep", 1, 0)
	r.start("muster head remove %s --address %s", other, at).exits(0, "is removed")
}

func TestEmptiedHeadsElectNobodyAndFoundNothing(t *testing.T) {
	r := newRig(t)
	trio := r.startTrio()
	r.startNode("a", trio.list)
	c := r.dial(trio.list)
	r.sleeper(c, "keep", 1, 0)
	leader := r.leader(c, trio)
	emptied, stale := (leader+1)%3, (leader+2)%3
	empty := func(i int) *process {
		trio.heads[i].kill()
		r.check(os.RemoveAll(r.path(fmt.Sprint("head", i))))
		trio.heads[i] = trio.heads[i].again()
		return trio.heads[i]
	}

	// Only the leader and the head that is then emptied have this group.
	trio.heads[stale].kill()
	r.create(c, "acknowledged")
	trio.heads[leader].kill()
	empty(emptied).prints("no ledger yet")
	trio.heads[stale] = trio.heads[stale].again().prints(`(?s)(requestVote.*another data folder.*){3}|leading the cluster`)
	r.hasNoLeader(trio.list)

	trio.heads[leader] = trio.heads[leader].again()
	r.hasGroups(c, "keep", "acknowledged")
	r.leader(c, trio) // The emptied head has been taken in again.

	// Two empty heads are a majority of --peers, but the third has the ledger.
	trio.heads[2].kill()
	trio.heads[1].kill()
	empty(0)
	empty(1).prints("no ledger yet")
	r.hasNoLeader(trio.list)
	r.undisturbed()

	trio.heads[0].kill()
	trio.heads[1].kill()
	r.start("muster snapshot save file --data-dir head2").exits(0, "groups and jobs: +2")
	r.start("muster snapshot restore file --data-dir restored").exits(0, "")
	r.start("head --data-dir restored --listen %s", trio.addresses[2])
	_, err := c.Reserve(r.ctx, sliver("after"), client.Detached())
	r.check(err)
	r.hasGroups(c, "keep", "acknowledged", "after")
	r.undisturbed()
}

// hasNoLeader waits out several elections.
func (r rig) hasNoLeader(heads string) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.ctx, 2*time.Second)
	defer cancel()
	if c, err := client.Dial(ctx, client.WithAddress(heads), client.WithToken(token)); !errors.Is(err, client.ErrUnreachable) {
		r.Fatalf("a head leads: %v", errors.Join(err, c.Close()))
	}
}

func TestEmptiedFounderDoesNotRivalItsCluster(t *testing.T) {
	r, at := newRig(t), address()
	first := r.start("head --data-dir first --listen %s", at)
	c := r.dial(at)
	for i := range 2 {
		other := address()
		r.start("head --data-dir other%d --listen %s --standby", i, other).prints("listening")
		r.check(c.AddHead(r.ctx, other))
	}
	r.create(c, "before")
	r.check(os.RemoveAll(first.kill().path("first")))
	first.again().exits(1, "other heads count .* as one of theirs")
	r.hasGroups(c, "before")
}

func TestLeaderThatIsCutOffGrantsAndKillsNothing(t *testing.T) {
	r := newRig(t)
	trio := r.startTrio()
	r.startNode("a", trio.list)
	c := r.dial(trio.list)
	r.sleeper(c, "keep", 1, 0)
	leader := r.leader(c, trio)
	others := func(signal syscall.Signal) {
		r.check(trio.heads[(leader+1)%3].cmd.Process.Signal(signal), trio.heads[(leader+2)%3].cmd.Process.Signal(signal))
	}
	others(syscall.SIGSTOP)
	for _, other := range []int{(leader + 1) % 3, (leader + 2) % 3} { // Its threads run on until one has taken the signal.
		_, err := syscall.Wait4(trio.heads[other].cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
		r.check(err)
	}
	brief, cancel := context.WithTimeout(r.ctx, 2*time.Second)
	defer cancel()
	if _, err := c.Create(brief, sliver("refused")); err == nil {
		t.Error("one head of three has granted a group")
	}
	trio.heads[leader].prints("no longer leading")
	others(syscall.SIGCONT)
	r.create(c, "after")
	r.undisturbed()
}

func TestTimeoutsMustMatchTheLeaders(t *testing.T) {
	r, at := newRig(t), address()
	r.start("head --data-dir x --timeouts probe=2s").exits(2, "silence .* must be at least 4 × probe")
	r.start("node --data-dir x --join %s --timeouts fast", at).exits(2, "default or slow")
	head := r.start("head --data-dir head --listen %s", at)
	node := r.startNode("a", at)
	c := r.dial(at)
	r.sleeper(c, "keep", 1, 0)

	head.kill()
	r.start("head --data-dir head --listen %s --timeouts slow,repair=10m", at).prints("a node has other time-outs")
	r.undisturbed()
	r.start("node --name b --data-dir b --join %s", at).exits(1, "start it with --timeouts slow,repair=10m")
	r.start("node --name b --data-dir b --simulate-gpus 1 --timeouts slow --join %s", at).prints("joined the cluster")
	node.kill()
	r.started("keep", 2)
}
