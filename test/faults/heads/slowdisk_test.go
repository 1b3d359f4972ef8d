//go:build faults

package heads

import (
	"bytes"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/test/faults/internal/lab"
)

// A slowDisk answers the fdatasyncs of one process, by seccomp. Unlike a frozen file system, that needs no privilege.
type slowDisk struct {
	gate    sync.Mutex
	failure atomic.Int32
}

// hang holds up each sync from now on, until it is given an answer for them. Zero lets them through.
func (d *slowDisk) hang(r rig) (answer func(unix.Errno)) {
	d.gate.Lock()
	open := sync.OnceFunc(d.gate.Unlock)
	r.Cleanup(open)
	return func(errno unix.Errno) {
		d.failure.Store(-int32(errno))
		open()
	}
}

// startOnSlowDisk is Start.
func (r rig) startOnSlowDisk(format string, args ...any) (*lab.Process, *slowDisk) {
	// The filter is its thread's for good, so that thread stays locked, and ends with the goroutine.
	slow, started := &slowDisk{}, make(chan *lab.Process)
	var answering sync.WaitGroup
	r.Cleanup(answering.Wait)
	answering.Go(func() {
		defer close(started)
		runtime.LockOSThread()
		notices, err := trapSyncs()
		r.Check(err)
		defer unix.Close(notices)
		started <- r.Start(format, args...)
		for r.Ctx.Err() == nil {
			slow.answerOne(notices)
		}
	})
	process := <-started
	if process == nil {
		r.FailNow()
	}
	return process, slow
}

func trapSyncs() (notices int, err error) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // The call's number.
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_FDATASYNC, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, fmt.Errorf("seccomp: %w", errno)
	}
	return int(fd), nil
}

// answerOne returns after a short while if no sync comes. A call that a signal has cut short comes again, so errors do not matter.
func (d *slowDisk) answerOne(notices int) {
	if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(notices), Events: unix.POLLIN}}, 100); n < 1 {
		return
	}
	var notice struct {
		id uint64
		_  [72]byte
	}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(notices), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&notice))); errno != 0 {
		return
	}
	d.gate.Lock()
	defer d.gate.Unlock()
	answer := struct {
		id, _ uint64
		errno int32
		flags uint32
	}{id: notice.id, errno: d.failure.Load()}
	if answer.errno == 0 {
		answer.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(notices), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&answer)))
}

// loggingToPipe returns a rig whose process has a pipe as its standard error. That has room for a short test, until block fills it.
func (r rig) loggingToPipe(name string) (_ rig, block func()) {
	r.Check(unix.Mkfifo(r.Path(name), 0o600))
	pipe, err := unix.Open(r.Path(name), unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	r.Check(err)
	r.Cleanup(func() {
		defer unix.Close(pipe)
		text := make([]byte, 8000)
		if n, _ := unix.Read(pipe, text); n > 0 && r.Failed() {
			r.Logf("%s:\n%s", name, bytes.TrimRight(text[:n], "."))
		}
	})
	return rig{r.Under("sh", "-c", `exec "$@" 2>`+name, "sh")}, func() {
		for err == nil {
			_, err = unix.Write(pipe, []byte{'.'})
		}
	}
}
