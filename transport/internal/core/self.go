package core

import (
	"fmt"
	"net"
	"os"
	"syscall"
)

// connectToSelf needs no listener, and opens none: nobody else can reach a pair of sockets.
func (e *endpoint) connectToSelf() (net.Conn, error) {
	syscall.ForkLock.RLock() // No child may inherit the pair.
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, fmt.Errorf("make a pair of sockets: %w", err)
	}
	nearFile, farFile := os.NewFile(uintptr(pair[0]), "near"), os.NewFile(uintptr(pair[1]), "far")
	defer nearFile.Close()
	defer farFile.Close()
	near, err := net.FileConn(nearFile)
	if err != nil {
		return nil, err
	}
	far, err := net.FileConn(farFile)
	if err != nil {
		near.Close()
		return nil, err
	}
	e.running.Go(func() { e.admit(far) })
	return near, nil
}
