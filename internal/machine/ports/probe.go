package ports

import (
	"errors"
	"net"
	"syscall"
)

// probe binds a port in the way that conflicts with the most: on every address of
// both families, without SO_REUSEADDR. It never listens.
func probe(port int) error {
	err := tryBind(syscall.AF_INET, &syscall.SockaddrInet4{Port: port})
	if err != nil {
		return err
	}
	// Any other failure means that the machine has no IPv6.
	if err := tryBind(syscall.AF_INET6, &syscall.SockaddrInet6{Port: port}); errors.Is(err, syscall.EADDRINUSE) {
		return err
	}
	return nil
}

// checkLocal fails unless host is empty or names an address of this machine.
func checkLocal(host string) error {
	addr, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(host, "0"))
	switch {
	case err != nil:
		return err
	case addr.IP == nil:
		return nil
	case addr.IP.To4() != nil:
		return tryBind(syscall.AF_INET, &syscall.SockaddrInet4{Addr: [4]byte(addr.IP.To4())})
	}
	local := &syscall.SockaddrInet6{Addr: [16]byte(addr.IP)}
	if zone, err := net.InterfaceByName(addr.Zone); err == nil {
		local.ZoneId = uint32(zone.Index)
	}
	return tryBind(syscall.AF_INET6, local)
}

func tryBind(family int, addr syscall.Sockaddr) error {
	// A child forked meanwhile would keep the port bound until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	return syscall.Bind(fd, addr)
}
