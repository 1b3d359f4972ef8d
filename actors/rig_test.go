package actors

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

// rig is a node's actor tree with fake workers, in a synctest bubble. Its
// methods return when all that follows from them has happened.
type rig struct {
	t      *testing.T
	system *link.System
	node   contract.Node
	over   chan struct{}

	mu      sync.Mutex
	workers map[string]*fakeWorker // Those that have not exited, as "GROUP.GENERATION".
	stores  []string               // What has been opened and closed, as "+GENERATION" and "-GENERATION".
}

// fakeWorker exits only when the test says so, however long ago it was told to stop.
type fakeWorker struct {
	life context.Context
	exit chan struct{}
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, system: link.NewSystem(zap.NewNop(), timing.DefaultLink), over: make(chan struct{}), workers: map[string]*fakeWorker{}}
		var err error
		r.node, err = StartNode(r.system, contract.NodeConfig{
			Self: &pb.Node{Name: "a", Generation: 7, Gpus: []*pb.Gpu{{Index: 0}, {Index: 1}, {Index: 2}}}, Run: r.run, Welcomed: func([]string) {}, Fatal: func(err error) { t.Error(err) },
			OpenStore: r.openStore,
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			close(r.over)
			r.node.Vacate()
			r.node.Stop()
			r.system.Close()
			<-time.After(time.Second) // The bubble must outlast protoactor's dead-letter timer.
		})
		test(t, r)
	})
}

func (r *rig) run(ctx context.Context, order *pb.WorkerOrder, ready func(*pb.Reach)) *pb.Exit {
	worker := &fakeWorker{ctx, make(chan struct{})}
	r.mu.Lock()
	r.workers[fmt.Sprintf("%s.%d", order.Id.Group, order.Id.Generation)] = worker
	r.mu.Unlock()
	ready(&pb.Reach{})
	select {
	case <-worker.exit:
	case <-r.over:
	}
	return &pb.Exit{Code: 3}
}

func (r *rig) exit(worker string) {
	r.mu.Lock()
	close(r.workers[worker].exit)
	delete(r.workers, worker)
	r.mu.Unlock()
	synctest.Wait()
}

// wantWorkers compares the workers with a text such as "new.1 old.1(stopping)".
func (r *rig) wantWorkers(want string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	names := slices.Sorted(maps.Keys(r.workers))
	for i, name := range names {
		if r.workers[name].life.Err() != nil {
			names[i] += "(stopping)"
		}
	}
	if got := strings.Join(names, " "); got != want {
		r.t.Fatalf("the workers are %q, want %q", got, want)
	}
}

// fakeLeader is a head that the node follows, and that says only what the test has it say.
type fakeLeader struct {
	t      *testing.T
	system *link.System
	link   *link.Link
	pid    *actor.PID
	fence  *pb.Fence
	ended  chan error // What Follow returned.

	mu       sync.Mutex
	register *pb.Register
	leave    *pb.Leave
	faults   []*pb.Faults
	reports  map[string]*pb.BundleReport
}

func (r *rig) follow(cluster string, term uint64) *fakeLeader {
	l := &fakeLeader{
		t: r.t, system: link.NewSystem(zap.NewNop(), timing.DefaultLink), fence: &pb.Fence{Cluster: cluster, Term: term, Index: 10},
		ended: make(chan error, 1), reports: map[string]*pb.BundleReport{},
	}
	l.pid, _ = l.system.Root.SpawnNamed(actor.PropsFromFunc(l.receive), contract.LeaderID)
	here, there := net.Pipe()
	l.link = l.system.Open(there)
	var following sync.WaitGroup
	following.Go(func() { l.ended <- r.node.Follow(r.system.Open(here)) })
	r.t.Cleanup(func() {
		l.system.Close()
		following.Wait()
	})
	synctest.Wait()
	return l
}

func (l *fakeLeader) receive(ctx actor.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch m := ctx.Message().(type) {
	case *pb.Register:
		l.register = m
	case *pb.Leave:
		l.leave = m
	case *pb.Faults:
		l.faults = append(l.faults, m)
	case *pb.BundleReport:
		l.reports[m.Id.Group] = m
	}
}

func (l *fakeLeader) say(message proto.Message) {
	l.system.Root.RequestWithCustomSender(l.link.PID(nodeID("a")), message, l.pid)
	synctest.Wait()
}

// order says that a group's one bundle has a share of a GPU, and these workers.
func (l *fakeLeader) order(group string, gpu, share uint32, workers ...*pb.WorkerOrder) {
	for _, worker := range workers {
		worker.Id.Group = group
	}
	l.say(&pb.BundleOrder{Fence: l.fence, Id: bundleOf(group), Gpus: []uint32{gpu}, GpuShare: share, Workers: workers})
}

func (l *fakeLeader) release(group string) {
	l.say(&pb.BundleRelease{Fence: l.fence, Id: bundleOf(group)})
}

// wantReport compares a bundle's last report with a text such as "held ready".
func (l *fakeLeader) wantReport(group, want string) {
	l.t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	got := "none"
	if report := l.reports[group]; report.GetHeld() {
		got = "held"
	} else if report != nil {
		got = "waiting"
	}
	for _, worker := range l.reports[group].GetWorkers() {
		switch {
		case worker.Exit != nil:
			got += fmt.Sprintf(" exited(%d)", worker.Exit.Code)
		case worker.Reach != nil:
			got += " ready"
		default:
			got += " starting"
		}
	}
	if got != want {
		l.t.Fatalf("the report of %s is %q, want %q", group, got, want)
	}
}

// end returns why the node has stopped following.
func (l *fakeLeader) end() error {
	l.t.Helper()
	if synctest.Wait(); len(l.ended) == 0 {
		l.t.Fatal("the node still follows")
	}
	return <-l.ended
}

func bundleOf(group string) *pb.BundleId { return &pb.BundleId{Group: group, Generation: 1} }

func toRun(generation uint64) *pb.WorkerOrder {
	return &pb.WorkerOrder{Id: &pb.WorkerId{Role: "r", Generation: generation}}
}

func toStop(generation uint64) *pb.WorkerOrder {
	return &pb.WorkerOrder{Id: toRun(generation).Id, Stop: true}
}
