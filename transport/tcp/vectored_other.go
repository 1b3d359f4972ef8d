//go:build !linux

package tcp

import (
	"net"
	"sync/atomic"
)

func vectoredMovers(net.Conn, *atomic.Bool) (in, out mover, ok bool) { return nil, nil, false }
