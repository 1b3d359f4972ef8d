// Package simulation runs concurrent clients against whole clusters in one process, under seeded random faults.
package simulation

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/pprof"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/internal/testkit/judge/history"
)

var (
	seeds = flag.Int("seeds", 0, "run each simulation with so many new seeds, in place of its usual one")
	steps = flag.Int("steps", 12, "the steps of each simulation")
	width = flag.Int("width", 4, "how many seeds of a simulation run at once")
)

const (
	nodeCount, nodeGPUs = 4, 4
	clientCount         = 3
	// A run goes on until its users have had so many changes acknowledged under faults.
	leastChanges, mostRounds = 5, 4
)

func TestMain(m *testing.M) {
	os.Setenv("GORACE", "atexit_sleep_ms=0") // Else each worker's reaper lingers for a second.
	goleak.VerifyTestMain(m)
}

// Between them, the usual seeds bring every kind of fault, and kill a head and a node each.

func TestOneHead(t *testing.T)    { simulate(t, 1, 3) }
func TestThreeHeads(t *testing.T) { simulate(t, 3, 9) }

// simulate runs the seeds side by side, more widely than t.Parallel would, since they mostly wait.
func simulate(t *testing.T, heads int, usual uint64) {
	t.Parallel()
	chosen := []uint64{usual}
	if *seeds > 0 {
		chosen = make([]uint64, *seeds)
		for i := range chosen {
			chosen[i] = 1 + rand.Uint64N(1e9)
		}
	}
	if given, err := strconv.ParseUint(os.Getenv("MUSTER_TEST_SEED"), 10, 64); err == nil { // With -seeds, so many times over.
		chosen = slices.Repeat([]uint64{given}, len(chosen))
	}
	var all sync.WaitGroup
	slots := make(chan struct{}, *width)
	for i, seed := range chosen {
		slots <- struct{}{}
		all.Go(func() {
			defer func() { <-slots }()
			t.Run(strconv.Itoa(i), func(t *testing.T) {
				pprof.Do(t.Context(), pprof.Labels("run", t.Name()), func(context.Context) { newRun(t, heads).play(seed) })
			})
		})
	}
	all.Wait()
}

// A run is one cluster, its users, and all that is recorded of them.
type run struct {
	t       *testing.T
	cluster *clustertest.Cluster
	history history.History
	truth   *truth
	// answered counts the calls that actors have answered.
	answered atomic.Int64

	mu     sync.Mutex
	spawns []spawn
}

// spawn is the actors of one group, which a user has been told are ready.
type spawn struct {
	group  string
	actors client.Actors
}

func newRun(t *testing.T, heads int) *run {
	r := &run{t: t, truth: newTruth(t)}
	r.cluster = clustertest.Start(t, clustertest.Config{Heads: heads, Nodes: clustertest.Nodes(nodeCount, nodeGPUs), Repair: 2 * time.Second})
	return r
}

func (r *run) play(seed uint64) {
	users, work := []*client.Client{}, []func(context.Context, *rand.Rand){r.truth.patrol}
	for range clientCount {
		c := r.cluster.Client()
		users = append(users, c)
		use := func(ctx context.Context, random *rand.Rand) { (&user{r, c, random}).work(ctx) }
		work = append(work, use, use)
	}
	r.furnish(users[0])
	chaos := clustertest.Chaos{Seed: seed, Steps: *steps, AtOnce: 3}
	if seed%2 == 0 { // With a head that is always there, far more happens to the groups.
		chaos.Spare = []string{"head-0", clustertest.Clients}
	}
	// Faults may keep the only head down throughout, and such a round has shown nothing.
	before, acknowledged := r.history.Acknowledged(), 0
	for round := 1; acknowledged < leastChanges || r.answered.Load() == 0; round++ {
		if round > mostRounds {
			r.t.Fatalf("in %d rounds of faults, only %d changes were acknowledged, and %d calls answered", mostRounds, acknowledged, r.answered.Load())
		}
		if r.cluster.Shake(chaos, work...); r.t.Failed() {
			return
		}
		acknowledged, chaos.Seed = r.history.Acknowledged()-before, chaos.Seed+2
	}
	r.t.Logf("%d creations and removals were acknowledged, and %d calls answered", acknowledged, r.answered.Load())

	r.readEveryName()
	if err := r.history.Check(); err != nil {
		r.t.Fatal(err)
	}
	r.unwind()
	r.checkNothingIsLeft()
}

func (r *run) remember(s spawn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spawns = append(r.spawns, s)
}

func (r *run) spawned() []spawn {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.spawns)
}

func nodeName(i int) string { return fmt.Sprint("node-", i) }
