//go:build faults

package processes

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/test/faults/internal/lab"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/worker"
)

// move has engine 0 push a block to engine 1, whose bytes are one more than its number. Each answers with the back end
// or its error, and then reuses the block. The destination strikes the blow, and may then give up without waiting for a time-out.
type move struct {
	Block  int
	Blow   blow
	GiveUp bool
}

// cacheReport answers inspect.
type cacheReport struct {
	Held int
	// LateWrite means that block 0 has changed since it was reused, and FalseSuccess that an arrival succeeded with other bytes.
	LateWrite, FalseSuccess bool
}

// engine is the actor.
type engine struct {
	*kvcache.Cache
	endpoint     *trap
	peer         []kvcache.Peer
	reused       byte // Each end has its own, or a late write could bring the same bytes.
	falseSuccess bool
}

// geometry gives blocks of 16 MiB.
var geometry = kvcache.Geometry{Layers: 16, Heads: 8, HeadDim: 128, BlockTokens: 256, DType: transport.BF16}

func newEngine(ctx context.Context, w *worker.Worker) error {
	opened, err := w.OpenEndpoint()
	if err != nil {
		return err
	}
	e := &engine{reused: reused + byte(w.Rank()), endpoint: &trap{Endpoint: opened}, peer: w.CachePeers(worker.Peer{Role: "engine", Rank: 1 - w.Rank()})}
	started, err := w.StartCache(ctx, kvcache.Config{Role: kvcache.Mixed, Endpoint: e.endpoint})
	if err != nil {
		return err
	}
	tellPID(w)
	worker.Handle(w, func(ctx context.Context, m move) (string, error) {
		defer e.fill(m.Block, e.reused)
		result, err := []func(context.Context, move) (transport.Result, error){e.send, e.receive}[w.Rank()](ctx, m)
		if err != nil {
			return err.Error(), nil
		}
		return result.Backend, nil
	})
	worker.Handle(w, func(context.Context, inspect) (cacheReport, error) {
		return cacheReport{e.Held(), !e.holdsOnly(0, e.reused), e.falseSuccess}, nil
	})
	e.Cache, err = started.Allocate(kvcache.FastDeploy(geometry, 2))
	return err
}

func (e *engine) request(m move) kvcache.Request {
	return kvcache.Request{ID: fmt.Sprint(m.Block), Peers: e.peer, Blocks: []int{m.Block}}
}

func (e *engine) send(ctx context.Context, m move) (transport.Result, error) {
	e.fill(m.Block, byte(m.Block+1))
	return e.Send(ctx, e.request(m))
}

func (e *engine) receive(ctx context.Context, m move) (transport.Result, error) {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	e.endpoint.set(1, func() {
		if m.Blow.strike() == nil && m.GiveUp {
			time.AfterFunc(100*time.Millisecond, giveUp) // By then the read has most likely been asked for.
		}
	})
	result, err := e.Receive(ctx, e.request(m))
	e.falseSuccess = e.falseSuccess || err == nil && !e.holdsOnly(m.Block, byte(m.Block+1))
	return result, err
}

func (e *engine) fill(block int, value byte) {
	for layer := range geometry.Layers {
		k, v := e.Block(layer, block)
		fill(k, value)
		fill(v, value)
	}
}

func (e *engine) holdsOnly(block int, value byte) bool {
	for layer := range geometry.Layers {
		if k, v := e.Block(layer, block); !holdsOnly(k, value) || !holdsOnly(v, value) {
			return false
		}
	}
	return true
}

// wantClean checks that engines hold nothing, and have had no wrong bytes. If both are there, they first move another block, which
// comes after all that was under way.
func (c cluster) wantClean(m mishap, engines ...*client.Actor) {
	if len(engines) == 2 {
		outcomes, err := client.CallAll[string](c.Ctx, engines, move{Block: 1})
		c.Check(err)
		c.says("the outcomes of the next transfer", outcomes, fmt.Sprintf(`^\[%s %[1]s\]$`, m.backend))
	}
	for _, e := range engines {
		if report := call[cacheReport](c, e, inspect{}); report != (cacheReport{}) {
			c.Errorf("%v reports %+v", e, report)
		}
	}
}

func TestPeerDiesOrHangsInACacheTransfer(t *testing.T) {
	sideBySide(t, startCluster(lab.New(t), dataTimeouts), mishaps("tcp", "shm"), func(c cluster, m mishap) {
		engines, b := m.stage(c, "engine", 2)
		client.Start[string](c.Ctx, engines[m.victim], move{Blow: b})
		c.says("the other engine's error", call[string](c, engines[1-m.victim], move{Blow: b}), m.blamed(engines))
		if c.resume(b) {
			c.wantClean(m, engines...)
		} else {
			c.wantClean(m, engines[1-m.victim])
		}
	})
}

// The link still stands when the source goes on, so it does answer the reads that were given up.
func TestNoLateWriteComesFromASourceThatWasPaused(t *testing.T) {
	paused := []mishap{{0, syscall.SIGSTOP, "tcp"}, {0, syscall.SIGSTOP, "shm"}}
	sideBySide(t, startCluster(lab.New(t), dataTimeouts), paused, func(c cluster, m mishap) {
		engines, b := m.stage(c, "engine", 2)
		client.Start[string](c.Ctx, engines[0], move{})
		c.says("the destination's error", call[string](c, engines[1], move{Blow: b, GiveUp: true}), "canceled")
		c.resume(b)
		c.wantClean(m, engines...)
	})
}
