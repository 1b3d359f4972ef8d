package auto_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
	"github.com/muster/muster/transport/internal/conformance"
	"github.com/muster/muster/transport/rdma"
	"github.com/muster/muster/transport/shm"
)

func TestMain(m *testing.M) {
	os.Unsetenv("MUSTER_BACKENDS")
	goleak.VerifyTestMain(m)
}

func with(options auto.Options) conformance.Subject {
	return conformance.Subject{Open: func(config transport.Config) (transport.Endpoint, error) { return auto.Open(config, options) }}
}

func named(backends ...string) conformance.Subject { return with(auto.Options{Backends: backends}) }

func wantLink(t *testing.T, child *conformance.Child, subject conformance.Subject, backend, note string) {
	t.Helper()
	visit, err := child.Visit(subject)
	if err == nil {
		err = visit.Fetch()
	}
	if err != nil {
		t.Fatal(err)
	}
	if notes := strings.Join(visit.Notes(), "; "); visit.Backend() != backend || !strings.Contains(notes, note) || note == "" && notes != "" {
		t.Errorf("the link is over %s, with the notes %q; want %s and %q", visit.Backend(), notes, backend, note)
	}
}

func wantRefusal(t *testing.T, child *conformance.Child, subject conformance.Subject, says string) {
	t.Helper()
	if _, err := child.Visit(subject); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v; want %q", err, says)
	}
}

func TestALinkTakesTheBestThatBothEndsHave(t *testing.T) {
	child := conformance.Fork(t, named(), nil)
	wantLink(t, child, named(), "shm", "")
	wantLink(t, child, named("tcp", "shm"), "shm", "")
	wantLink(t, child, named("tcp"), "tcp", "")
}

func TestABackendThatWasNamedNeverFallsBack(t *testing.T) {
	child := conformance.Fork(t, named("tcp"), nil)
	wantLink(t, child, named(), "tcp", "shm is not used: the peer was opened without it")
	wantRefusal(t, child, named("shm"), "this one has shm and that one tcp")
}

func TestAContainerThatForbidsSharedMemory(t *testing.T) {
	child := conformance.Fork(t, conformance.Subject{Open: func(config transport.Config) (transport.Endpoint, error) {
		conformance.Forbid(t, unix.SYS_MEMFD_CREATE)
		return auto.Open(config, auto.Options{})
	}}, nil)
	// Naming two keeps a machine's own RDMA devices out of it.
	wantLink(t, child, named("shm", "tcp"), "tcp", "shm is not used: at the peer: ")
	wantRefusal(t, child, named("shm"), "memfd_create: operation not permitted")
}

func TestPeersInOtherNamespaces(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can make a namespace that shares its user with this one")
	}
	across := with(auto.Options{Backends: []string{"shm", "tcp"}, SHM: shm.Options{AcrossNamespaces: true}})
	t.Run("Network", func(t *testing.T) {
		child := conformance.Fork(t, across, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET})
		wantLink(t, child, named(), "tcp", "another network namespace")
		wantLink(t, child, across, "shm", "")
	})
	t.Run("PID", func(t *testing.T) {
		child := conformance.Fork(t, across, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID})
		wantLink(t, child, across, "tcp", "--pid=host")
		wantRefusal(t, child, named("shm"), "another PID namespace")
	})
}

func TestTheVariableNamesBackendsUnlessTheOptionsDo(t *testing.T) {
	open := func(options auto.Options) (backends []string, err error) {
		endpoint, err := auto.Open(transport.Config{Key: make([]byte, 32)}, options)
		if err != nil {
			return nil, err
		}
		defer endpoint.Close()
		return endpoint.Backends(), nil
	}
	t.Setenv("MUSTER_BACKENDS", "TCP, shm")
	if got, err := open(auto.Options{}); !slices.Equal(got, []string{"shm", "tcp"}) {
		t.Errorf("got %v, %v", got, err)
	}
	t.Setenv("MUSTER_BACKENDS", "ucx")
	if got, err := open(auto.Options{Backends: []string{"tcp"}}); !slices.Equal(got, []string{"tcp"}) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := open(auto.Options{}); err == nil || !strings.Contains(err.Error(), `MUSTER_BACKENDS names the back end "ucx"; want some of shm, rdma, tcp`) {
		t.Errorf("got %v", err)
	}
	if got, err := open(auto.Options{Backends: []string{"rdma", "tcp"}, RDMA: rdma.Options{NICs: []string{"absent_0"}}}); err == nil {
		t.Errorf("with no such NIC, got %v", got)
	}
}
