package mux

import (
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// visitor is a connection that leaves the lobby when it is closed, as a handshake does.
type visitor struct {
	net.Conn
	leave func()
}

func (v *visitor) Close() error { go v.leave(); return nil }

func TestOnlyTheOldestSilentConnectionMakesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, left := newLobby(), make(chan int, maxHandshakes)
		for i := range maxHandshakes {
			v := &visitor{}
			g := l.seat(t.Context(), v)
			v.leave = func() { left <- i; l.leave(g) }
			if i < 3 {
				l.spoke(g)
			}
		}
		start := time.Now()
		l.seat(t.Context(), &visitor{})
		synctest.Wait()
		if n, first, waited := len(left), <-left, time.Since(start); n != 1 || first != 3 || waited < grace {
			t.Errorf("%d made way after %v, and first number %d", n, waited, first)
		}
	})
}
