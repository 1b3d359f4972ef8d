package clustertest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/placement"
)

// mock is a test that may fail without failing the real one.
type mock struct {
	testing.TB
	mu       sync.Mutex
	said     strings.Builder
	failed   bool
	cleanups []func()
}

func (m *mock) Logf(format string, args ...any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	fmt.Fprintf(&m.said, format+"\n", args...)
}

func (m *mock) Errorf(format string, args ...any) {
	m.Logf(format, args...)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failed = true
}

func (m *mock) Failed() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.failed
}

func (m *mock) Fatalf(format string, args ...any) { m.Errorf(format, args...); runtime.Goexit() }
func (m *mock) Cleanup(f func())                  { m.cleanups = append(m.cleanups, f) }

// failure runs a test that must fail, and returns what it said.
func failure(t *testing.T, config Config, test func(*Cluster)) string {
	m := &mock{TB: t}
	var running sync.WaitGroup
	running.Go(func() { test(Start(m, config)) })
	running.Wait()
	for _, cleanup := range slices.Backward(m.cleanups) {
		cleanup()
	}
	if !m.Failed() {
		t.Fatal("the test has passed")
	}
	return m.said.String()
}

func TestFailureSaysHowToTakeTheSameStepsAgain(t *testing.T) {
	t.Setenv(seedVariable, "")
	play := func() (steps []string, said string) {
		said = failure(t, Config{Nodes: Nodes(2, 1)}, func(c *Cluster) {
			var drawn uint64
			c.Shake(Chaos{Interval: time.Millisecond, Spare: []string{"head-0"}}, func(ctx context.Context, random *rand.Rand) {
				drawn = random.Uint64()
				<-ctx.Done()
			})
			c.t.Errorf("0.00s  the work drew %d", drawn)
		})
		return regexp.MustCompile(`s  .*`).FindAllString(said, -1), said
	}
	first, said := play()
	replay := regexp.MustCompile(`MUSTER_TEST_SEED=(\d+) go test -run '\^` + t.Name() + `\$'`).FindStringSubmatch(said)
	if replay == nil || len(first) <= 10 || strings.Contains(fmt.Sprint(first), "head-0") {
		t.Fatal(said)
	}
	t.Setenv(seedVariable, replay[1])
	if again, _ := play(); !slices.Equal(first, again) {
		t.Errorf("first %q\nthen  %q", first, again)
	}
}

func TestCheckFindsALostGroup(t *testing.T) {
	t.Parallel()
	said := failure(t, Config{}, func(c *Cluster) {
		if _, err := c.Client().Create(c.Context(), placement.Request{Bundles: []placement.Resources{{"CPU": 1}}}, client.Detached()); err != nil {
			t.Error(err)
		}
		c.Check()
		c.Wipe("head-0")
		c.Restart("head-0")
		c.Check()
	})
	if !strings.Contains(said, "is gone without a trace") {
		t.Error(said)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	for want, mistake := range map[string]func(*Cluster){
		`no fault "flood"`:           func(c *Cluster) { c.Shake(Chaos{Faults: []Fault{"flood"}}) },
		"nothing to shake":           func(c *Cluster) { c.Shake(Chaos{Spare: []string{"head-0"}}) },
		"cannot be negative":         func(c *Cluster) { c.Shake(Chaos{Steps: -1}) },
		`no head or node "node-7"`:   func(c *Cluster) { c.Cut(Clients, "node-7") },
		"the delay of clients is 0s": func(c *Cluster) { c.Delay(Clients, 0) },
	} {
		if said := failure(t, Config{}, mistake); !strings.Contains(said, want) {
			t.Errorf("want %q in: %s", want, said)
		}
	}
}
