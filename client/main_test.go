package client_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/internal/testkit"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/worker"
)

func TestMain(m *testing.M) {
	worker.Register("probe", newProbe)
	worker.Register("unbuildable", func(_ context.Context, w *worker.Worker) error {
		if w.Rank() == 1 {
			return errors.New("no room for the model")
		}
		return nil
	})
	worker.Main()
	os.Setenv("GORACE", "atexit_sleep_ms=0") // Else each process that the tests start lingers for a second.
	goleak.VerifyTestMain(m)
}

// The requests of a probe actor.
type (
	Who      struct{}
	Identity struct {
		Rank, WorldSize, Bundle, Pid int
		Node                         string
		Generation                   uint64
		GPUs                         []worker.GPU
	}
	Getenv   []string
	Append   int
	Echo     []byte
	Print    string
	Fail     struct{ OnlyRank int }
	Panic    struct{}
	Die      struct{}
	Goexit   struct{}
	Deadline struct{}
	Endpoint struct{}
	// Block waits at a gate of the test's, or with no gate until it is cancelled.
	Block struct{ Gate string }
	// Reserve has the actor reserve a group with this name.
	Reserve string
)

func newProbe(_ context.Context, w *worker.Worker) error {
	var appended []int
	worker.Handle(w, func(context.Context, Who) (Identity, error) {
		return Identity{w.Rank(), w.WorldSize(), w.Bundle(), os.Getpid(), w.Node(), w.Generation(), w.GPUs()}, nil
	})
	worker.Handle(w, func(_ context.Context, names Getenv) (string, error) {
		for i, name := range names {
			names[i] = os.Getenv(name)
		}
		return strings.Join(names, " "), nil
	})
	worker.Handle(w, func(_ context.Context, n Append) (int, error) {
		if appended = append(appended, int(n)); int(n) != len(appended)-1 {
			return 0, fmt.Errorf("call %d arrived as number %d", n, len(appended)-1)
		}
		return len(appended), nil
	})
	worker.Handle(w, func(_ context.Context, data Echo) (Echo, error) { return data, nil })
	worker.Handle(w, func(_ context.Context, text Print) (int, error) { return fmt.Println(text) })
	worker.Handle(w, func(ctx context.Context, f Fail) (struct{}, error) {
		if w.Rank() != f.OnlyRank {
			<-ctx.Done()
		}
		return struct{}{}, errors.New("out of memory")
	})
	worker.Handle(w, func(context.Context, Panic) (struct{}, error) { panic("index out of range") })
	worker.Handle(w, func(context.Context, Goexit) (struct{}, error) {
		runtime.Goexit()
		return struct{}{}, nil
	})
	worker.Handle(w, func(ctx context.Context, _ Deadline) (time.Time, error) {
		deadline, _ := ctx.Deadline()
		return deadline, nil
	})
	worker.Handle(w, func(context.Context, Die) (struct{}, error) {
		fmt.Fprintln(os.Stderr, "CUDA error: an illegal memory access")
		return struct{}{}, syscall.Kill(os.Getpid(), syscall.SIGKILL)
	})
	worker.Handle(w, func(context.Context, Endpoint) (transport.Address, error) {
		endpoint, err := w.OpenEndpoint()
		if err != nil {
			return transport.Address{}, err
		}
		return endpoint.Address(), nil
	})
	worker.Handle(w, func(ctx context.Context, b Block) (struct{}, error) {
		found, _ := gates.LoadOrStore(b.Gate, &gate{entered: make(chan struct{}, 100), cancelled: make(chan struct{}, 100)})
		g := found.(*gate)
		g.entered <- struct{}{}
		select {
		case <-g.open:
			return struct{}{}, nil
		case <-ctx.Done():
			g.cancelled <- struct{}{}
			return struct{}{}, ctx.Err()
		}
	})
	worker.Handle(w, func(ctx context.Context, name Reserve) (struct{}, error) {
		c, err := client.Dial(ctx)
		if err != nil {
			return struct{}{}, err
		}
		_, err = c.Reserve(ctx, placement.Request{Name: string(name), Bundles: cpus(1)})
		if w.Node() != os.Getenv("MUSTER_NODE") { // A goroutine's client does not end with a process.
			err = errors.Join(err, w.OnStop(c.Close))
		}
		return struct{}{}, err
	})
	return nil
}

// gate lets a test see into a handler that runs in its own process.
type gate struct {
	name                     string
	entered, cancelled, open chan struct{}
}

var gates sync.Map

func newGate(t *testing.T) *gate {
	g := &gate{t.Name(), make(chan struct{}, 100), make(chan struct{}, 100), make(chan struct{})}
	gates.Store(g.name, g)
	return g
}

// setting is a cluster with one client.
type setting struct {
	*clustertest.Cluster
	t      *testing.T
	ctx    context.Context
	client *client.Client
}

func start(t *testing.T, config clustertest.Config) setting {
	// Elections, and shipping this binary, crawl beside other clusters under the race detector.
	if config.Heads <= 1 && !config.Processes {
		t.Parallel()
	}
	return startAlone(t, config)
}

func startAlone(t *testing.T, config clustertest.Config) setting {
	cluster := clustertest.Start(t, config)
	ctx, cancel := context.WithTimeout(cluster.Context(), time.Minute)
	t.Cleanup(cancel)
	return setting{cluster, t, ctx, cluster.Client()}
}

func nodes(n, gpus int) clustertest.Config {
	return clustertest.Config{Nodes: clustertest.Nodes(n, gpus)}
}

func cpus(n int) []placement.Resources { return placement.Repeat(n, placement.Resources{"CPU": 1}) }

func gpus(n int, each float64) []placement.Resources {
	return placement.Repeat(n, placement.Resources{"GPU": each})
}

// spawn starts a probe in each of n bundles of one GPU, on as many nodes as it can.
func (s setting) spawn(n int, opts ...client.SpawnOption) (*client.Group, client.Actors) {
	s.t.Helper()
	group := must(s.client.Reserve(s.ctx, placement.Request{Strategy: placement.Spread, Bundles: gpus(n, 1)}))(s.t)
	return group, must(group.Spawn(s.ctx, "probe", opts...))(s.t)
}

// groupWhen returns the first state of a group that is wanted.
func (s setting) groupWhen(group *client.Group, wanted func(client.GroupInfo) bool) (info client.GroupInfo) {
	s.t.Helper()
	for latest, err := range group.Watch(s.ctx) {
		if err != nil {
			break
		} else if info = latest; wanted(info) {
			return info
		}
	}
	s.t.Fatalf("the group never got there; it was last %+v", info)
	return info
}

func inState(state client.GroupState) func(client.GroupInfo) bool {
	return func(info client.GroupInfo) bool { return info.State == state }
}

func (s setting) freeGPUs() (free float64) {
	s.t.Helper()
	for _, node := range must(s.client.Nodes(s.ctx))(s.t) {
		free += node.Available["GPU"]
	}
	return free
}

func (s setting) receive(from <-chan struct{}) {
	s.t.Helper()
	select {
	case <-from:
	case <-s.ctx.Done():
		s.t.Fatal("nothing came")
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("got  %s\nwant %s", text, want)
	}
}

var wantError = testkit.WantError

func errorOf[T any](_ T, err error) error { return err }
