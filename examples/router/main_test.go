package main

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/worker"
)

func TestMain(m *testing.M) {
	worker.Main()
	goleak.VerifyTestMain(m)
}

// The actors are processes here, since one of them is to be killed.
func TestEveryRequestOutlivesADeathAndASwitch(t *testing.T) {
	t.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1")
	cluster := clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(2, 2), Processes: true})
	var out strings.Builder
	if err := run(cluster.Context(), &out); err != nil {
		t.Fatalf("%v, after:\n%s", err, &out)
	}
	killed := regexp.MustCompile(`killed (decode rank . on node node-.) in the middle of request-\d+\.1\n`).FindStringSubmatch(out.String())
	if killed == nil {
		t.Fatalf("nobody was killed:\n%s", &out)
	}
	for _, line := range []string{
		`retries: [1-9](?s:.*) [1-9]\d* ` + killed[1] + `: .*(?i:kill)`,
		`switched prefill rank 1 on node node-. to decode`,
		` [1-9]\d* at prefill rank 1 on node node-., over \w+`,
		`no block is held`,
	} {
		if !regexp.MustCompile(line).MatchString(out.String()) {
			t.Errorf("%q is not in:\n%s", line, &out)
		}
	}
}

// tampered returns a router for one prefill and one decode server, in this process, after each has been through tamper.
func tampered(t *testing.T, tamper func(*worker.Worker, *server)) *router {
	t.Helper()
	cluster := clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(1, 1)})
	group, err := cluster.Client().Reserve(t.Context(), placement.Request{Bundles: []placement.Resources{{"GPU": 1}}})
	if err != nil {
		t.Fatal(err)
	}
	var pools []client.Actors
	for _, role := range []kvcache.Role{kvcache.Prefill, kvcache.Decode} {
		worker.Register("tampered-"+string(role), func(ctx context.Context, w *worker.Worker) error {
			s, err := startServer(ctx, w, role)
			if err == nil {
				worker.Handle(w, s.prefill)
				worker.Handle(w, s.audit)
				tamper(w, s)
			}
			return err
		})
		pool, err := group.Spawn(t.Context(), "tampered-"+string(role))
		if err != nil {
			t.Fatal(err)
		}
		pools = append(pools, pool)
	}
	return newRouter(pools[0], pools[1])
}

func wantFailure(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func TestWrongLostAndHeldAreFailures(t *testing.T) {
	r := tampered(t, func(w *worker.Worker, s *server) {
		worker.Handle(w, func(ctx context.Context, r Decode) (Decoded, error) {
			if strings.HasPrefix(r.ID, "lost") {
				return Decoded{}, kvcache.ErrBusy
			}
			blocks := []int{0, 1, 2, 3}
			arrival, err := s.cache.Expect(ctx, kvcache.Request{ID: r.ID, Peers: s.worker.CachePeers(r.From), Blocks: blocks})
			if err == nil {
				_, err = arrival.Wait(ctx)
			}
			_, v := s.cache.Block(geometry.Layers-1, 3)
			v[len(v)-1]++
			if err == nil {
				_, err = s.cache.Expect(ctx, kvcache.Request{ID: "forgotten", Peers: s.worker.CachePeers(r.From), Blocks: []int{4, 5}})
			}
			return Decoded{Wrong: check(s.cache, r.ID, blocks)}, err
		})
	})
	wantFailure(t, r.serve(t.Context(), "lost"), "lost is lost")
	if err := r.audit(t.Context()); err != nil {
		t.Error(err)
	}
	wantFailure(t, r.serve(t.Context(), "spoiled"), "block 3 of spoiled.1 is wrong in layer 7")
	wantFailure(t, r.audit(t.Context()), "still holds 2 blocks")
}
