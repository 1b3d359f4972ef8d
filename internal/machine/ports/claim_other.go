//go:build !linux

package ports

import (
	"io"
	"sync"
	"syscall"
)

var claims sync.Map // Its keys are of type claimed.

type claimed int

func (c claimed) Close() error {
	claims.Delete(c)
	return nil
}

// claim fails with EADDRINUSE if this process has already claimed the port.
func claim(port int) (io.Closer, error) {
	if _, taken := claims.LoadOrStore(claimed(port), nil); taken {
		return nil, syscall.EADDRINUSE
	}
	return claimed(port), nil
}
