package shmbackend

import (
	"os"

	"golang.org/x/sys/unix"
)

// maxVector is IOV_MAX.
const maxVector = 1024

// vectors are the two lists of one process_vm_readv.
type vectors struct {
	local  []unix.Iovec
	remote []unix.RemoteIovec
	bytes  int
}

// add lists a copy into memory that is not empty, and reports whether there is no room for another.
func (v *vectors) add(to []byte, from uintptr) (full bool) {
	iovec := unix.Iovec{Base: &to[0]}
	iovec.SetLen(len(to))
	v.local, v.bytes = append(v.local, iovec), v.bytes+len(to)
	// The kernel pins pages for each remote run, so these are worth merging by themselves.
	if n := len(v.remote); n > 0 && v.remote[n-1].Base+uintptr(v.remote[n-1].Len) == from {
		v.remote[n-1].Len += len(to)
	} else {
		v.remote = append(v.remote, unix.RemoteIovec{Base: from, Len: len(to)})
	}
	return len(v.local) == maxVector
}

// read makes the copies that are listed, and empties the lists.
func (v *vectors) read(pid int) error {
	if v.bytes == 0 {
		return nil
	}
	n, err := unix.ProcessVMReadv(pid, v.local, v.remote, 0)
	if err == nil && n < v.bytes {
		err = unix.EFAULT // A short read is how it reports a hole after the first page.
	}
	clear(v.local) // Or they would keep deregistered memory from the collector.
	v.local, v.remote, v.bytes = v.local[:0], v.remote[:0], 0
	return os.NewSyscallError("process_vm_readv", err)
}
