package mux

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// DialThrough connects to the leader's Link protocol by way of another head. If that head
// follows another, or cannot reach this one either, the connection ends without a word.
func (d Dialer) DialThrough(ctx context.Context, relay, leader string) (net.Conn, error) {
	conn, err := d.Dial(ctx, relay, Relay)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := io.WriteString(conn, leader+"\n"); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// ServeRelay is the other end of DialThrough, until ctx ends. It dials no address but the one that leader returns.
func (d Dialer) ServeRelay(ctx context.Context, listener net.Listener, leader func() string) {
	var relays sync.WaitGroup
	defer relays.Wait()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		relays.Go(func() { d.relay(ctx, CloseWith(ctx, conn), leader()) })
	}
}

func (d Dialer) relay(ctx context.Context, near net.Conn, leader string) {
	defer near.Close()
	in := bufio.NewReader(near)
	patience := time.AfterFunc(handshakeTimeout, func() { near.Close() })
	wanted, _ := in.ReadSlice('\n') // After an error, it does not end so.
	if patience.Stop(); leader == "" || string(wanted) != leader+"\n" {
		return
	}
	far, err := d.Dial(ctx, leader, Link)
	if err != nil {
		return
	}
	far = CloseWith(ctx, far)
	// Whichever side ends, and however, the link's own ends find out and say why.
	carry := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from)
		near.Close()
		far.Close()
	}
	var back sync.WaitGroup
	back.Go(func() { carry(near, far) })
	carry(far, in)
	back.Wait()
}
