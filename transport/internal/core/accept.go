package core

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"go.uber.org/zap"
)

const (
	// maxStrangers bounds the connections that have yet to prove the key. The
	// oldest makes way, so that idle connections cannot lock peers out.
	maxStrangers = 1024
	acceptPause  = 50 * time.Millisecond
)

func (e *endpoint) acceptLoop(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err == nil {
			e.addStranger(conn)
			e.running.Go(func() { e.admit(conn) })
			continue
		}
		if errors.Is(err, net.ErrClosed) {
			return
		}
		// Running out of descriptors, for one, passes.
		select {
		case <-time.After(acceptPause):
			e.log.Warn("endpoint cannot accept connections", zap.Error(err))
		case <-e.life.Done():
			return
		}
	}
}

// admit authenticates a connection, and runs its service's handler.
func (e *endpoint) admit(conn net.Conn) {
	ctx, cancel := context.WithTimeout(e.life, e.handshakeTimeout())
	l, handle, err := e.answer(ctx, conn)
	cancel()
	e.dropStranger(conn)
	if err != nil {
		conn.Close()
		// Anyone can cause this, so it must not fill the log. The dialler is told the cause.
		e.log.Debug("endpoint refused a connection", zap.Stringer("from", conn.RemoteAddr()), zap.Error(err))
		return
	}
	defer l.Close()
	handle(l)
}

func (e *endpoint) addStranger(conn net.Conn) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.strangers) == maxStrangers {
		e.strangers[0].Close()
		e.strangers = slices.Delete(e.strangers, 0, 1)
	}
	e.strangers = append(e.strangers, conn)
}

func (e *endpoint) dropStranger(conn net.Conn) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.strangers = slices.DeleteFunc(e.strangers, func(c net.Conn) bool { return c == conn })
}
