package store

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/muster/muster/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32"), netip.MustParsePrefix("::1/128")}

// rig is a server with one client.
type rig struct {
	*Client
	t       *testing.T
	ctx     context.Context
	server  *Server
	refused chan error
}

func newRig(t *testing.T, config Config) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx, refused: make(chan error, 1000)}
	config.Allow, config.Refused = loopback, func(_ netip.AddrPort, reason error) { r.refused <- reason }
	r.server = must(Listen("127.0.0.1:0", config))(t)
	t.Cleanup(func() { r.server.Close() })
	r.Client = must(Dial(ctx, r.server.Addr().String()))(t)
	t.Cleanup(func() { r.Close() })
	return r
}

// raw returns a connection that has been greeted, for what a Client would not send.
func (r *rig) raw() *conn {
	c := must(connect(r.ctx, r.server.Addr().String()))(r.t)
	r.t.Cleanup(func() { c.Close() })
	check(r.t, c.SetDeadline(time.Now().Add(time.Minute)))
	return c
}

// parks sends a wait, and returns when the server has parked it.
func (r *rig) parks(keys ...string) *conn {
	c := r.raw()
	check(r.t, c.confirm(r.list(opWait, keys)))
	return c
}

func (r *rig) until(what string, holds func(*table) bool) {
	r.t.Helper()
	testkit.Within(r.ctx, r.t, what, func() bool {
		r.server.table.Lock()
		defer r.server.table.Unlock()
		return holds(r.server.table)
	})
}

func (r *rig) untilAwaited(key string, waiters int) {
	r.t.Helper()
	r.until(key+" has its waiters", func(t *table) bool {
		line := t.awaiting["/"+key]
		return line == nil && waiters == 0 || line != nil && line.Len() == waiters
	})
}

func (r *rig) hangsUpOn(c net.Conn, reason string) {
	r.t.Helper()
	select {
	case err := <-r.refused:
		wantError(r.t, err, nil, reason)
	case <-r.ctx.Done():
		r.t.Fatalf("nobody was refused for %q", reason)
	}
	if rest, _ := io.ReadAll(c); len(rest) > 0 {
		r.t.Errorf("it answered %q", rest)
	}
}

func background(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return done
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func errorOf[T any](_ T, err error) error { return err }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, got any, want string) {
	t.Helper()
	if data, ok := got.([]byte); ok {
		got = string(data)
	}
	if text := fmt.Sprint(got); text != want {
		t.Errorf("got %q, want %q", text, want)
	}
}

var wantError = testkit.WantError
