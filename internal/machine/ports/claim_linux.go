package ports

import (
	"io"
	"os"
	"strconv"
	"syscall"
)

// claim fails with EADDRINUSE if the port is already claimed. The socket never
// listens, so nothing can connect to it. Its name is shared with every other
// release of Muster, and must not change.
func claim(port int) (io.Closer, error) {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	name := "@muster/port/" + strconv.Itoa(port)
	if err := syscall.Bind(fd, &syscall.SockaddrUnix{Name: name}); err != nil {
		syscall.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}
