package worker_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/internal/testkit"
	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/worker"
)

// server is a worker with an engine, and a cache of one block.
type server struct {
	*worker.Worker
	engine *kvcache.Engine
	cache  *kvcache.Cache
}

func serve(t *testing.T, w *worker.Worker, config kvcache.Config, opts ...worker.EndpointOption) server {
	t.Helper()
	engine, err := w.StartCache(t.Context(), config, opts...)
	if err != nil {
		t.Fatal(err)
	}
	cache, err := engine.Allocate(kvcache.FastDeploy(kvcache.Geometry{Layers: 1, Heads: 2, HeadDim: 8, BlockTokens: 4, DType: transport.BF16}, 1))
	if err != nil {
		t.Fatal(err)
	}
	return server{w, engine, cache}
}

func (s server) requestWith(peer worker.Peer) kvcache.Request {
	return kvcache.Request{ID: "r", Peers: s.CachePeers(peer), Blocks: []int{0}}
}

// move has the destination dial, knowing only the source's role and rank.
func move(t *testing.T, from, to server) transport.Result {
	t.Helper()
	sent, _ := from.cache.Block(0, 0)
	rand.Read(sent)
	arrival, err := to.cache.Expect(t.Context(), to.requestWith(from.Self()))
	if err != nil {
		t.Fatal(err)
	}
	departure, err := from.cache.Push(t.Context(), from.requestWith(to.Self()))
	if err != nil {
		t.Fatal(err)
	}
	written := departure.WriteAll()
	_, left := departure.Wait(t.Context())
	moved, err := arrival.Wait(t.Context())
	if got, _ := to.cache.Block(0, 0); errors.Join(written, left, err) != nil || !bytes.Equal(got, sent) {
		t.Fatalf("got %x, want %x (%v)", got, sent, errors.Join(written, left, err))
	}
	return moved
}

// unlink makes the next transfer look its peer up.
func unlink(t *testing.T, a, b server) {
	t.Helper()
	_, first := a.engine.Unlink(t.Context(), b.engine.Self().ID)
	if _, second := b.engine.Unlink(t.Context(), a.engine.Self().ID); first != nil || second != nil {
		t.Fatal(first, second)
	}
}

// awaitLoss waits until the link to a dead peer has ended, as a request on it would.
func awaitLoss(s server, dead worker.Peer) {
	for s.engine.Linked(s.CachePeers(dead)[0].ID) {
		time.Sleep(time.Millisecond)
	}
}

var prefill, decode = kvcache.Config{Role: kvcache.Prefill}, kvcache.Config{Role: kvcache.Decode}

func TestCachesMoveByRoleAndRankThroughFaults(t *testing.T) {
	cluster, group := start(t, clustertest.Config{})
	sources := spawn(t, group, "/prefill", client.WithMaxRestarts(1)) // An id must bear a role with a slash.
	to := serve(t, spawn(t, group, "decode", client.InBundles(0)).workers[0], decode, worker.WithBackends("tcp"))
	from := serve(t, sources.workers[1], prefill)
	if moved := move(t, from, to); moved.Backend != "tcp" {
		t.Errorf("moved %v", moved)
	}

	cluster.Kill("head-0")
	unlink(t, from, to)
	move(t, from, to)
	cluster.Restart("head-0")

	sources.crash(t, 1)
	awaitLoss(to, from.Self())
	reborn := serve(t, <-sources.born, prefill)
	if err := from.engine.Start(); !errors.Is(err, transport.ErrClosed) {
		t.Errorf("the engine has outlived its worker: %v", err)
	}
	move(t, reborn, to)

	cluster.Kill("node-1")
	awaitLoss(to, from.Self())
	cluster.AddNodes(clustertest.Node{Name: "spare"})
	move(t, serve(t, <-sources.born, prefill), to)

	if err := sources.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
	for peer, want := range map[worker.Peer]error{sources.workers[0].Self(): worker.ErrPeerEnded, {Role: "other"}: worker.ErrNoPeer} {
		if _, err := to.cache.Expect(t.Context(), to.requestWith(peer)); !errors.Is(err, want) {
			t.Errorf("%v: got %v, want %v", peer, err, want)
		}
	}
}

func TestPublishedAddressFollowsTheEngine(t *testing.T) {
	_, group := start(t, clustertest.Config{})
	pool := spawn(t, group, "").workers
	from, to := serve(t, pool[0], decode), serve(t, pool[1], decode)

	if err := from.engine.SwitchRole(kvcache.Decode, kvcache.CloseListener()); err != nil {
		t.Fatal(err)
	}
	wantWait(t, to.Worker, from.Self(), "kvcache", "has not published")
	if err := from.engine.SwitchRole(kvcache.Prefill, kvcache.WithListen("127.0.0.1:0")); err != nil {
		t.Fatal(err)
	}
	move(t, from, to)

	_, err := from.StartCache(t.Context(), prefill)
	wantSaid(t, err, "has an engine already")
	unlink(t, from, to)
	move(t, from, to)

	unlink(t, from, to)
	from.engine.Close()
	wantWait(t, to.Worker, from.Self(), "kvcache", "has not published")
	shared, err := from.OpenEndpoint()
	if err != nil {
		t.Fatal(err)
	}
	move(t, serve(t, from.Worker, kvcache.Config{Role: kvcache.Prefill, Endpoint: shared}), to)
	wantFound(t, to.Worker, from.Self(), "kvcache", shared.Address())
}

func TestEnginesOfTwoGroupsAreNotTakenForEachOther(t *testing.T) {
	cluster, group := start(t, clustertest.Config{})
	other, err := cluster.Client().Reserve(t.Context(), placement.Request{Bundles: placement.Repeat(2, placement.Resources{"CPU": 0.01})})
	if err != nil {
		t.Fatal(err)
	}
	ours, theirs := spawn(t, group, "").workers, spawn(t, other, "").workers
	from, to, twin := serve(t, ours[0], prefill), serve(t, ours[1], decode), serve(t, theirs[0], prefill)
	stranger := twin.engine.Self()
	if _, err := to.engine.Link(t.Context(), stranger); err != nil {
		t.Fatal(err)
	}
	move(t, from, to)
	if links := to.engine.Links(); len(links) != 2 {
		t.Errorf("got %+v", links)
	}

	twin.Close()
	testkit.Eventually(t, "the end of the link", func() bool { return !to.engine.Linked(stranger.ID) })
	if statuses, err := to.engine.Link(t.Context(), stranger); err == nil || strings.Contains(err.Error(), "resolve") {
		t.Errorf("got %+v", statuses)
	}
}

func TestStartCacheRefuses(t *testing.T) {
	_, group := start(t, clustertest.Config{})
	w := spawn(t, group, "", client.InBundles(0)).workers[0]
	endpoint, err := w.OpenEndpoint()
	if err != nil {
		t.Fatal(err)
	}
	for text, config := range map[string]kvcache.Config{
		"wrong role": {}, "the worker sets ID": {Role: kvcache.Mixed, ID: "mine"}, "either an Endpoint": {Role: kvcache.Mixed, Endpoint: endpoint},
	} {
		_, err := w.StartCache(t.Context(), config, worker.Encrypted())
		wantSaid(t, err, text)
	}
	_, err = serve(t, w, decode).engine.Link(t.Context(), kvcache.Peer{ID: "prefill-0"})
	wantSaid(t, err, "it has no address")
}
