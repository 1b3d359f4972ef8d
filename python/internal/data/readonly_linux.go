package data

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/cuda"
)

// readOnly has the kernel copy the first byte onto itself, which fails where a store would fault.
func readOnly(host []byte) bool {
	to := []unix.Iovec{{Base: &host[0]}}
	to[0].SetLen(1)
	_, err := unix.ProcessVMReadv(os.Getpid(), to, []unix.RemoteIovec{{Base: cuda.Address(host), Len: 1}}, 0)
	return errors.Is(err, unix.EFAULT)
}
