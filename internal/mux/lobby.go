package mux

import (
	"container/list"
	"context"
	"net"
	"sync"
	"time"
)

const (
	// maxHandshakes bounds what strangers can make a port hold.
	maxHandshakes = 1024
	// grace is how long a connection may take to say hello while others wait for its seat.
	grace = 250 * time.Millisecond
)

// lobby seats the connections that have yet to prove the token. When it is full, one that
// has said nothing makes way, so that idle connections cannot lock members out. One that has
// begun its handshake keeps its seat, or thousands of nodes that connect at once would push each other out.
type lobby struct {
	seats chan struct{}

	mu     sync.Mutex
	silent list.List // Of *guest, the oldest first.
}

type guest struct {
	net.Conn
	seated time.Time
	place  *list.Element
}

func newLobby() *lobby { return &lobby{seats: make(chan struct{}, maxHandshakes)} }

// seat waits for a seat, which leave gives back. It returns nil if ctx ends first.
func (l *lobby) seat(ctx context.Context, conn net.Conn) *guest {
	for {
		var again <-chan time.Time
		if len(l.seats) == cap(l.seats) {
			l.makeWay()
			again = time.After(grace / 8)
		}
		select {
		case l.seats <- struct{}{}:
			g := &guest{Conn: conn, seated: time.Now()}
			l.mu.Lock()
			defer l.mu.Unlock()
			g.place = l.silent.PushBack(g)
			return g
		case <-again:
		case <-ctx.Done():
			return nil
		}
	}
}

func (l *lobby) makeWay() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if oldest := l.silent.Front(); oldest != nil && time.Since(oldest.Value.(*guest).seated) > grace {
		l.silent.Remove(oldest).(*guest).Close()
	}
}

// spoke may be called more than once.
func (l *lobby) spoke(g *guest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.silent.Remove(g.place)
}

func (l *lobby) leave(g *guest) {
	l.spoke(g)
	<-l.seats
}
