package store

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/muster/muster/transport"
)

const (
	// width bounds the calls in progress that do not wait, and the idle connections.
	width = 4
	// cancelGrace is how long a server has to confirm that a wait is cancelled, before its connection is given up.
	cancelGrace = 100 * time.Millisecond
)

// pool lends each call a connection of its own, since replies do not say which request they answer.
type pool struct {
	address string
	turns   chan struct{}
	// life ends with Close.
	life context.Context
	end  context.CancelCauseFunc

	mu   sync.Mutex
	idle []*conn
	open map[*conn]bool
}

type conn struct {
	net.Conn
	in  decoder
	out encoder
	// parked is set while the server owes the answer to a wait.
	parked bool
}

func newPool(address string) *pool {
	p := &pool{address: address, turns: make(chan struct{}, width), open: map[*conn]bool{}}
	p.life, p.end = context.WithCancelCause(context.Background())
	return p
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end(errClosed)
	for c := range p.open {
		c.Close()
	}
	p.idle, p.open = nil, nil
}

// use runs one exchange. If ctx ends first, it returns the cause.
func (p *pool) use(ctx context.Context, waits bool, exchange func(*conn) error) error {
	if !waits {
		select {
		case p.turns <- struct{}{}:
			defer func() { <-p.turns }()
		case <-ctx.Done():
		}
	}
	c, err := p.take(ctx)
	if err == nil {
		err = c.within(ctx, exchange)
		p.put(c, err == nil || ctx.Err() != nil && c.cancelWait())
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil || p.life.Err() != nil:
		return cmp.Or(context.Cause(ctx), errClosed)
	case broken(err):
		return fmt.Errorf("%w (%w): its host has ended, or has refused this host or this request", transport.ErrPeerLost, err)
	}
	return err
}

func (p *pool) take(ctx context.Context) (*conn, error) {
	if err := cmp.Or(ctx.Err(), p.life.Err()); err != nil {
		return nil, err
	}
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		defer p.mu.Unlock()
		c := p.idle[last]
		p.idle = p.idle[:last]
		return c, nil
	}
	p.mu.Unlock()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.life, cancel)()
	c, err := connect(ctx, p.address)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open == nil {
		c.Close()
		return nil, errClosed
	}
	p.open[c] = true
	return c, nil
}

func (p *pool) put(c *conn, sound bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if sound && p.open != nil && len(p.idle) < width {
		p.idle = append(p.idle, c)
		return
	}
	delete(p.open, c)
	c.Close()
}

func connect(ctx context.Context, address string) (*conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: socket, in: decoder{in: bufio.NewReader(socket)}, out: encoder{bufio.NewWriter(socket)}}
	if err := c.within(ctx, func(c *conn) error { return c.confirm(request{op: opValidate, number: magic}) }); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// within interrupts an exchange when ctx ends.
func (c *conn) within(ctx context.Context, exchange func(*conn) error) error {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = c.SetDeadline(time.Unix(1, 0)) // It fails only on a closed connection.
		close(interrupted)
	})
	err := exchange(c)
	if !stop() {
		<-interrupted
		_ = c.SetDeadline(time.Time{})
	}
	return err
}

// ask sends a request, and has read take its reply.
func (c *conn) ask(r request, read func(*decoder)) error {
	c.out.request(r)
	if err := c.out.Flush(); err != nil {
		return err
	}
	read(&c.in)
	return c.in.err
}

// confirm follows a request that has no reply with a ping, whose echo shows that it has taken effect.
func (c *conn) confirm(r request) error {
	var echo uint32
	nonce := uint32(os.Getpid())
	c.out.request(r)
	err := c.ask(request{op: opPing, number: int64(nonce)}, func(d *decoder) { echo = d.u32() })
	if err == nil && echo != nonce {
		return fmt.Errorf("its answer is %w", errProtocol)
	}
	return err
}

func (c *conn) wait(r request) error {
	var answer byte
	err := c.ask(r, func(d *decoder) {
		answer = d.u8()
		c.parked = errors.Is(d.err, os.ErrDeadlineExceeded)
	})
	if err == nil && answer != ready {
		return fmt.Errorf("its answer is %w", errProtocol)
	}
	return err
}

// cancelWait withdraws an interrupted wait, and reports whether the connection can be used again.
func (c *conn) cancelWait() bool {
	if !c.parked || c.SetDeadline(time.Now().Add(cancelGrace)) != nil {
		return false
	}
	c.parked, c.in.err = false, nil
	var answer byte
	err := c.ask(request{op: opCancelWait}, func(d *decoder) {
		if answer = d.u8(); answer == ready { // The wait had just ended.
			answer = d.u8()
		}
	})
	return err == nil && answer == notReady && c.SetDeadline(time.Time{}) == nil
}
