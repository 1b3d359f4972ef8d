//go:build verbs

package rdmabackend

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/core"
)

// chosen is what twoNICs found.
var chosen [2]string

// twoNICs returns the first two usable devices, or the first twice if there is no other or the
// two are on different fabrics, as a machine's often are. KVCACHE_RDMA_NICS picks others.
func twoNICs(t *testing.T) [2]string {
	if chosen[0] != "" {
		return chosen
	}
	b, err := newBackend(Options{}, false, nil)
	must(t, err)
	first, second := b.nics[0].name, b.nics[min(1, len(b.nics)-1)].name
	b.Close()
	if !root.NIC(first).Software() {
		if p, err := tryLink(t, on(first), on(second)); err != nil {
			t.Logf("both ends use %s: %v", first, err)
			second = first
		} else {
			must(t, errors.Join(p.near.Close(), p.far.Close()))
		}
	}
	chosen = [2]string{first, second}
	return chosen
}

// An end describes an endpoint of a test.
type end struct {
	Options
	transport.Config
	automatic bool
	// alter may change the back end, or wrap it.
	alter func(*backend) core.Backend
}

func on(nics ...string) end { return end{Options: Options{NICs: nics, QueuePairs: 1}} }

// apart returns ends on two devices, so that their traffic crosses the links.
func apart(t *testing.T) (near, far end) {
	nics := twoNICs(t)
	return on(nics[0]), on(nics[1])
}

func (e end) open(t *testing.T) transport.Endpoint {
	t.Helper()
	e.Listen, e.Key, e.Silence = cmp.Or(e.Listen, "127.0.0.1:0"), bytes.Repeat([]byte("k"), 32), cmp.Or(e.Silence, time.Minute)
	b, err := newBackend(e.Options, false, e.Logger)
	must(t, err)
	b.automatic = e.automatic
	choice := core.Choice{Backends: []core.Backend{b}}
	if e.alter != nil {
		choice.Backends[0] = e.alter(b)
	}
	endpoint, err := core.Open(e.Config, choice)
	must(t, err)
	t.Cleanup(func() { endpoint.Close() })
	return endpoint
}

// A pair is two linked endpoints. Tests read from far into near.
type pair struct {
	*testing.T
	ctx        context.Context
	near, far  transport.Endpoint
	link, back transport.Link
	log        *observer.ObservedLogs // Near's.
}

func tryLink(t *testing.T, near, far end) (*pair, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute) // It only turns a hang into a failure.
	t.Cleanup(cancel)
	sink, log := observer.New(zap.DebugLevel)
	near.Name, near.Logger, far.Name = "near", zap.New(sink), "far"
	p := &pair{T: t, ctx: ctx, near: near.open(t), far: far.open(t), log: log}
	accepted := make(chan transport.Link, 1)
	_, err := p.far.Serve("test", func(link transport.Link) {
		accepted <- link
		<-link.Done()
	})
	must(t, err)
	if p.link, err = p.near.Dial(ctx, p.far.Address(), "test"); err != nil {
		return nil, err
	}
	p.back = <-accepted
	return p, nil
}

func link(t *testing.T, near, far end) *pair {
	t.Helper()
	p, err := tryLink(t, near, far)
	must(t, err)
	return p
}

func (p *pair) register(endpoint transport.Endpoint, memory []byte) transport.Region {
	p.Helper()
	region, err := endpoint.Register(transport.Memory{Host: memory})
	must(p, err)
	return region
}

func random(size int) []byte {
	pattern := make([]byte, min(size, 65521))
	rand.Read(pattern)
	return bytes.Repeat(pattern, size/len(pattern)+1)[:size]
}

// A copying is random bytes at the far end, room for them at the near end, and the piece that joins the two.
type copying struct {
	from, to []byte
	transport.Piece
}

func (p *pair) copying(size int) copying {
	p.Helper()
	c := copying{from: random(size), to: make([]byte, size)}
	c.Piece = transport.Piece{Local: p.register(p.near, c.to), Remote: p.register(p.far, c.from), Length: int64(size)}
	return c
}

func (p *pair) read(pieces ...transport.Piece) error {
	return p.link.Read(p.ctx, pieces, transport.After{})
}

func (p *pair) equal(got, want []byte) {
	p.Helper()
	if !bytes.Equal(got, want) {
		p.Fatal("the wrong bytes arrived")
	}
}

// moves checks that a copying can be read, again if it was before.
func (p *pair) moves(c copying) {
	p.Helper()
	clear(c.to)
	must(p, p.read(c.Piece))
	p.equal(c.to, c.from)
}

// noted reports whether one of near's notes has all the words.
func (p *pair) noted(words ...string) bool {
	return slices.ContainsFunc(p.link.Notes(), func(note string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(note, word) })
	})
}

func (p *pair) wantNote(words ...string) {
	p.Helper()
	if !p.noted(words...) {
		p.Fatalf("no note has %q: %q", words, p.link.Notes())
	}
}

func (p *pair) eventually(what string, holds func() bool) {
	p.Helper()
	for !holds() {
		select {
		case <-time.After(5 * time.Millisecond):
		case <-p.ctx.Done():
			p.Fatalf("never saw %s; notes: %q", what, p.link.Notes())
		}
	}
}
