package actors

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/placement"
)

// A realm is a real leader on a ledger in memory, and nodes that confirm whatever they are told.
type realm struct {
	t      *testing.T
	ledger *ledger.Ledger
	leader *leaderTree
	nodes  *link.System

	mu     sync.Mutex
	index  uint64
	held   map[string][]*pb.BundleId
	orders []string
}

func (*realm) Gone(string, uint64) bool  { return false }
func (*realm) Knows(string, uint64) bool { return true }

func (r *realm) commit(entries ...*pb.Entry) (errs []error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, entry := range entries {
		r.index++
		errs = append(errs, r.ledger.Apply(r.index, entry))
	}
	return errs
}

// elect starts a new leader, to which the named nodes come with what they hold.
func (r *realm) elect(nodes ...string) {
	r.stop()
	r.nodes = link.NewSystem(zap.NewNop(), timing.DefaultLink)
	leader, _ := StartLeader(link.NewSystem(zap.NewNop(), timing.DefaultLink), contract.LeaderConfig{
		Ledger: r.ledger, Commit: r.commit, Heads: func() []string { return nil }, Members: r,
		Refuses: func(context.Context, string) bool { return false }, Timing: timing.Default(), Log: zap.NewNop(),
	})
	r.leader = leader.(*leaderTree)
	for _, name := range nodes {
		here, there := net.Pipe()
		r.leader.system.Open(there)
		leader := r.nodes.Open(here).PID(contract.LeaderID)
		_, _ = r.nodes.Root.SpawnNamed(actor.PropsFromFunc(func(ctx actor.Context) {
			r.mu.Lock()
			defer r.mu.Unlock()
			switch m := ctx.Message().(type) {
			case *actor.Started:
				ctx.Request(leader, &pb.Register{Node: &pb.Node{Name: name, Generation: 1, Resources: map[string]float64{"CPU": 1}}, Bundles: r.held[name]})
			case *pb.BundleOrder:
				r.held[name], r.orders = append(r.held[name], m.Id), append(r.orders, fmt.Sprintf("%d on %s", m.Id.Index, name))
				ctx.Send(leader, &pb.BundleReport{Id: m.Id, Held: true})
			}
		}), nodeID(name))
	}
	synctest.Wait()
}

func (r *realm) stop() {
	if r.leader != nil {
		r.leader.Stop()
		r.leader.system.Close()
		r.nodes.Close()
		time.Sleep(time.Second) // For the throttle of dead letters, which cannot be stopped.
	}
}

// want compares the orders since it was last called, once the group is CREATED and has no actor.
func (r *realm) want(orders string) {
	r.t.Helper()
	synctest.Wait()
	r.ledger.View(func(s *ledger.State) {
		if state := s.Groups["g"].State; state != pb.Group_CREATED {
			r.t.Errorf("the group is %v", state)
		}
	})
	for _, bucket := range r.leader.system.ProcessRegistry.LocalPIDs.LocalPIDs {
		if slices.ContainsFunc(bucket.Keys(), func(id string) bool { return strings.Contains(id, "group-g") }) {
			r.t.Error("a group at rest has an actor")
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(slices.Sorted(slices.Values(r.orders)), ", "); got != orders {
		r.t.Errorf("the orders were %q, want %q", got, orders)
	}
	r.orders = nil
}

func TestGroupAtRestCostsNothingUntilItNeedsSomething(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &realm{t: t, ledger: ledger.New(), held: map[string][]*pb.BundleId{}}
		defer r.stop()
		r.elect("a", "b", "c")
		request := ledger.RequestRecord(placement.Request{Strategy: placement.StrictSpread, Bundles: placement.Repeat(2, placement.Resources{"CPU": 1})})
		r.commit(&pb.Entry{Decision: &pb.Entry_CreateGroup_{CreateGroup: &pb.Entry_CreateGroup{Id: "g", Request: request}}})
		r.want("0 on a, 1 on b")

		r.elect("a", "b", "c")
		r.want("")

		r.commit(burial(&pb.Node{Name: "b", Generation: 1}, "test"))
		r.want("1 on c")

		r.held["a"] = nil // As when the ledger is restored from before a release.
		r.elect("a", "c")
		r.mu.Lock()
		r.orders = slices.DeleteFunc(r.orders, func(order string) bool { return order == "1 on c" }) // It may be told again.
		r.mu.Unlock()
		r.want("0 on a")
	})
}
