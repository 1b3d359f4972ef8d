//go:build !linux

package core

import (
	"net"
	"sync/atomic"
)

func vectoredMovers(net.Conn, *atomic.Bool) (in, out mover, ok bool) { return nil, nil, false }
