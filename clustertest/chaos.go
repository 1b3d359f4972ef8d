package clustertest

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/client"
)

const (
	seedVariable = "MUSTER_TEST_SEED"
	// checkPause is between the checks within a step.
	checkPause = 500 * time.Millisecond
)

// Chaos describes the random faults of [Cluster.Shake]. The zero value is ready to use.
type Chaos struct {
	// Seed decides the steps. With 0, a new one is drawn for each run. MUSTER_TEST_SEED overrides it.
	Seed uint64
	// Steps is 10 unless it is set. Each brings a fault, or ends one.
	Steps int
	// Interval is the longest wait after a step. The default, 4 s, is enough to find a silent node dead.
	Interval time.Duration
	// AtOnce is the most faults that stand together. The default is 2, which can leave three heads without a majority.
	AtOnce int
	// Faults are the kinds to draw from. The default is all of them.
	Faults []Fault
	// Spare names heads and nodes, and perhaps [Clients], at which no fault is aimed.
	Spare []string
}

// Shake runs each function of work in a goroutine, and meanwhile takes random steps that break and
// mend the cluster. After each step it makes the checks of [Cluster.Check], if a leader answers.
// Then it ends its faults, waits until every node is back, ends the context of work, and waits for that.
//
// Work gets a context like [Cluster.Context], and random numbers of its own from the seed. It may
// fail the test with t.Error, which cuts the steps short, and must not call the cluster's methods.
//
// If the test fails, now or later, it is told the seed, the steps, and how to take them again.
// The same seed gives the same steps, but goroutines and time-outs may interleave otherwise.
func (c *Cluster) Shake(chaos Chaos, work ...func(ctx context.Context, random *rand.Rand)) {
	c.t.Helper()
	s := c.newStorm(chaos)
	c.t.Cleanup(s.report)
	c.Check()

	var working sync.WaitGroup
	defer working.Wait()
	ctx, stop := context.WithCancel(c.Context())
	defer stop()
	for i, run := range work {
		working.Go(func() { run(ctx, s.source(1+i)) })
	}

	s.rage()
	for _, name := range s.nodes {
		c.await("node "+name+" to be back", func(ctx context.Context) bool {
			nodes, _ := c.observer.Nodes(ctx) // An error is not the state, so the wait goes on.
			return c.members[name].isUp() && slices.ContainsFunc(nodes, func(n client.NodeInfo) bool { return n.Name == name && n.State != client.NodeDead })
		})
	}
	c.Check()
}

// A storm is one run of Shake.
type storm struct {
	*Cluster
	Chaos
	// random is never used in a way that depends on what the cluster does, so that a seed gives the same steps.
	random *rand.Rand
	// heads, nodes and places are what faults may be aimed at. The last has both others, and perhaps Clients.
	heads, nodes, places []string
	standing             []blow
	began                time.Time
	steps                []string
}

func (c *Cluster) newStorm(chaos Chaos) *storm {
	c.t.Helper()
	s := &storm{Cluster: c, Chaos: chaos, began: time.Now()}
	if text := os.Getenv(seedVariable); text != "" {
		var err error
		if s.Seed, err = strconv.ParseUint(text, 10, 64); err != nil {
			c.t.Fatalf("clustertest: %s is %q; it must be the number that a failed test has printed", seedVariable, text)
		}
	} else if s.Seed == 0 {
		s.Seed = 1 + rand.Uint64N(1e9)
	}
	if s.Steps < 0 || s.Interval < 0 || s.AtOnce < 0 {
		c.t.Fatalf("clustertest: Steps, Interval and AtOnce cannot be negative in %+v", chaos)
	}
	s.random, s.Steps, s.Interval, s.AtOnce = s.source(0), cmp.Or(s.Steps, 10), cmp.Or(s.Interval, 4*time.Second), cmp.Or(s.AtOnce, 2)
	s.chooseTargets()
	return s
}

func (s *storm) source(stream int) *rand.Rand { return rand.New(rand.NewPCG(s.Seed, uint64(stream))) }

// rage takes the steps, and leaves none of their faults standing.
func (s *storm) rage() {
	s.t.Helper()
	defer func() {
		for len(s.standing) > 0 {
			s.mend(0)
		}
	}()
	for range s.Steps {
		if n := len(s.standing); n == s.AtOnce || n > 0 && s.random.IntN(2) == 0 {
			s.mend(s.random.IntN(n))
		} else {
			b := s.strike(s.Faults[s.random.IntN(len(s.Faults))])
			s.standing = append(s.standing, b)
			s.note(b.name)
		}
		// Many waits are short, so that a step also meets the cluster in the middle of the last one.
		if s.watch(time.Duration(float64(s.Interval) * min(1, s.random.ExpFloat64()/2))); s.t.Failed() {
			return
		}
	}
}

func (s *storm) mend(i int) {
	b := s.standing[i]
	s.standing = slices.Delete(s.standing, i, i+1)
	b.undo()
	s.note("end of: " + b.name)
}

// watch checks the invariants for a while.
func (s *storm) watch(d time.Duration) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	for s.check(ctx) && sleep(ctx.Done(), checkPause) {
		continue
	}
}

func (s *storm) note(step string) {
	s.log.Named("chaos").Info(step)
	s.steps = append(s.steps, fmt.Sprintf("%6.2fs  %s", time.Since(s.began).Seconds(), step))
}

func (s *storm) report() {
	if s.t.Failed() {
		test, _, _ := strings.Cut(s.t.Name(), "/")
		s.t.Logf("clustertest: the steps of seed %d, from %s:\n%s\nto take them again: %s=%[1]d go test -run '^%[5]s$'",
			s.Seed, s.began.Format(time.TimeOnly+".000"), strings.Join(s.steps, "\n"), seedVariable, regexp.QuoteMeta(test))
	}
}
