//go:build verbs

package rdmabackend

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/transport"
)

// The limit is real, so the test runs again in a process of its own, as a user without CAP_IPC_LOCK.
func TestMemlockLimitIsNamedRatherThanABareENOMEM(t *testing.T) {
	const marker, nobody, limit = "MUSTER_TEST_LOW_MEMLOCK", 65534, 8 << 20
	if os.Getenv(marker) == "" {
		child := again(t, marker)
		if os.Getuid() == 0 {
			child.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		passes(t, child)
		return
	}
	near, far := apart(t)
	must(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: limit, Max: limit}))
	_, err := newBackend(near.Options, true, nil)
	wantError(t, err, errors.ErrUnsupported, "memlock limit of 8192 KiB", "ulimit -l")

	far.automatic = true
	p := link(t, near, far)
	large := random(2 * limit)
	_, err = p.near.Register(transport.Memory{Host: large})
	wantError(t, err, syscall.ENOMEM, near.NICs[0], "memlock limit is 8192 KiB", "ulimit -l", "CAP_IPC_LOCK")

	// Where nobody asked for rdma, the memory is staged instead.
	c := p.copying(64 << 10)
	c.from, c.Remote = large[:len(c.to)], p.register(p.far, large)
	p.moves(c)
	p.wantNote("stages", "at the peer", "memlock limit is 8192 KiB")

	// A slot that cannot be pinned is still of use to tcp and shm.
	automatic, err := newBackend(near.Options, false, nil)
	must(t, err)
	defer automatic.Close()
	automatic.automatic = true
	slot, err := automatic.Register(transport.Memory{Host: large}, true)
	must(t, err)
	slot.Close()

	must(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{}))
	_, err = Open(transport.Config{}, near.Options)
	wantError(t, err, errors.ErrUnsupported, "memlock limit is 0 KiB")
}
