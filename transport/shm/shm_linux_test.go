package shm_test

import (
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/conformance"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fetch reads memory of one kind from another process.
func fetch(t *testing.T, open func(transport.Config) (transport.Endpoint, error), memory conformance.Memory) *conformance.Visit {
	subject := conformance.Subject{Open: open, Memory: memory}
	visit, err := conformance.Fork(t, subject, nil).Visit(subject)
	if err == nil {
		err = visit.Fetch()
	}
	if err != nil {
		t.Fatal(err)
	}
	return visit
}

func wantNote(t *testing.T, link transport.Link, want string) {
	t.Helper()
	if notes := strings.Join(link.Notes(), "; "); !strings.Contains(notes, want) || want == "" && notes != "" {
		t.Errorf("the notes are %q; want %q", notes, want)
	}
}

func TestPlainMemoryIsStagedWhereItMayNotBeRead(t *testing.T) {
	if !conformance.Confined(t, unix.SYS_PROCESS_VM_READV) {
		return
	}
	t.Run("Plain", func(t *testing.T) {
		wantNote(t, fetch(t, open, conformance.Plain), "process_vm_readv: operation not permitted")
	})
	t.Run("Allocated", func(t *testing.T) { wantNote(t, fetch(t, open, conformance.Allocated), "") })
	// This is the suite on staged reads, which are otherwise only for GPUs.
	conformance.Run(t, conformance.Subject{Open: open, Memory: conformance.Plain})
}

// mappings counts the shared memory that this process can read but not write, which is its peers'.
func mappings(t *testing.T) int { return mapped(t, " r--s .*memfd:muster") }

func mapped(t *testing.T, pattern string) int {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		t.Fatal(err)
	}
	return len(regexp.MustCompile(pattern).FindAll(maps, -1))
}

// A mapping keeps memory from the system after its owner has freed it.
func TestAPeersMemoryIsUnmappedWhenItIsWithdrawnOrTheLinkEnds(t *testing.T) {
	for name, end := range map[string]func(*conformance.Visit){
		"Withdrawn": (*conformance.Visit).Withdraw,
		"Closed":    func(v *conformance.Visit) { v.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			visit := fetch(t, open, conformance.Allocated)
			if n := mappings(t); n != 1 {
				t.Fatalf("%d mappings after a read", n)
			}
			for end(visit); mappings(t) > 0; {
				runtime.Gosched()
			}
		})
	}
}
