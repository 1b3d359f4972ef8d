package web

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// maxIdlers bounds the files and memory that strangers can hold by connecting and saying nothing.
const maxIdlers = 256

// idlers are the connections with no request under way. When there are too many, the oldest makes way.
type idlers struct {
	mu     sync.Mutex
	queue  list.List
	places map[net.Conn]*list.Element
}

func (w *idlers) note(conn net.Conn, state http.ConnState) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.forget(conn)
	if state != http.StateNew && state != http.StateIdle {
		return
	}
	if w.places == nil {
		w.places = map[net.Conn]*list.Element{}
	}
	if w.places[conn] = w.queue.PushBack(conn); w.queue.Len() > maxIdlers {
		oldest := w.queue.Front().Value.(net.Conn)
		w.forget(oldest)
		if secure, ok := oldest.(*tls.Conn); ok {
			oldest = secure.NetConn() // Its own Close writes, and so may wait.
		}
		oldest.Close()
	}
}

func (w *idlers) forget(conn net.Conn) {
	if place := w.places[conn]; place != nil {
		w.queue.Remove(place)
		delete(w.places, conn)
	}
}
