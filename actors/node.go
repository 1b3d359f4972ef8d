package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
)

// nodeTree is a contract.Node.
type nodeTree struct {
	system        *link.System
	root          *actor.PID
	stopTelemetry func()
}

// Messages from a nodeTree to its actor.
type (
	follow struct {
		link  *link.Link
		ended chan<- error
	}
	vacate   struct{ done chan<- struct{} }
	gpuFault struct {
		index uint32
		cause string
	}
)

// StartNode starts a tree with no bundles and no leader.
func StartNode(system *link.System, config contract.NodeConfig) (contract.Node, error) {
	root := &nodeActor{tenants: newTenants(), config: config, self: config.Self}
	pid, err := system.Root.SpawnNamed(actor.PropsFromProducer(func() actor.Actor { return root }), nodeID(config.Self.Name))
	if err != nil {
		return nil, err
	}
	n := &nodeTree{system, pid, func() {}}
	if config.Telemetry != nil {
		if n.stopTelemetry, err = serveTelemetry(system, config.Self.Name, config.Telemetry); err != nil {
			system.StopActor(pid)
			return nil, err
		}
	}
	return n, nil
}

func (n *nodeTree) Follow(head *link.Link) error {
	ended := make(chan error, 1)
	n.system.Root.Send(n.root, follow{head, ended})
	return <-ended
}

func (n *nodeTree) FailGPU(index int, cause string) {
	n.system.Root.Send(n.root, gpuFault{uint32(index), cause})
}

func (n *nodeTree) Vacate() {
	done := make(chan struct{})
	n.system.Root.Send(n.root, vacate{done})
	<-done
}

func (n *nodeTree) Stop() {
	n.stopTelemetry()
	n.system.StopActor(n.root)
}

// nodeActor checks each order's fence, and lets a bundle have its devices when they are free.
type nodeActor struct {
	config contract.NodeConfig
	// self is config.Self with the faults since. Others read it, so it is replaced and never changed.
	self *pb.Node
	// following is the present Follow, and leader the actor at its other end. Both may be nil.
	following *follow
	leader    *actor.PID
	fence     *pb.Fence
	tenants   tenants
	vacate    *vacate
}

func (a *nodeActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case follow:
		a.register(ctx, m)
	case *pb.Welcome:
		if a.admit(ctx, m.Fence) {
			a.reportFaults(ctx)
			a.config.Welcomed(m.Heads)
			for _, id := range m.Release {
				a.evict(ctx, id)
			}
		}
	case *pb.Refusal:
		if m.Final {
			a.unfollow(fmt.Errorf("%w: %s", contract.ErrTurnedAway, m.Reason))
		} else {
			a.unfollow(errors.New(m.Reason))
		}
	case *pb.BundleOrder:
		if a.admit(ctx, m.Fence) {
			a.obey(ctx, m)
		}
	case *pb.BundleRelease:
		if a.admit(ctx, m.Fence) {
			a.evict(ctx, m.Id)
		}
	case *pb.BundleReport:
		if a.leader != nil && a.vacate == nil {
			ctx.Send(a.leader, m)
		}
	case gpuFault:
		a.fail(ctx, m)
	case *pb.Ping:
		ctx.Respond(m)
	case vacate:
		a.vacate = &m
		for _, t := range a.tenants.byID {
			ctx.Send(t.pid, evict{})
		}
		a.settle(ctx)
	case *actor.Terminated:
		a.terminated(ctx, m)
	}
}

func (a *nodeActor) register(ctx actor.Context, f follow) {
	a.following, a.leader = &f, f.link.PID(contract.LeaderID)
	register := &pb.Register{Node: a.self, Fence: a.binding(), Timeouts: a.config.Timeouts}
	for _, t := range a.tenants.byID {
		register.Bundles = append(register.Bundles, t.order.Id)
	}
	ctx.Watch(a.leader)
	ctx.Request(a.leader, register)
}

func (a *nodeActor) fail(ctx actor.Context, m gpuFault) {
	if i := slices.IndexFunc(a.self.Gpus, func(gpu *pb.Gpu) bool { return gpu.Index == m.index && gpu.Fault == "" }); i >= 0 {
		a.self = proto.CloneOf(a.self)
		a.self.Gpus[i].Fault = m.cause
		a.reportFaults(ctx)
	}
}

func (a *nodeActor) faults() map[uint32]string {
	faults := map[uint32]string{}
	for _, gpu := range a.self.Gpus {
		if gpu.Fault != "" {
			faults[gpu.Index] = gpu.Fault
		}
	}
	return faults
}

func (a *nodeActor) reportFaults(ctx actor.Context) {
	if faults := a.faults(); a.leader != nil && len(faults) > 0 {
		ctx.Send(a.leader, &pb.Faults{Name: a.self.Name, Generation: a.self.Generation, Gpus: faults})
	}
}

func (a *nodeActor) unfollow(why error) {
	if a.following != nil {
		a.following.ended <- why
		a.following, a.leader = nil, nil
	}
}

// binding returns the fence that orders must respect, which is none while the node holds nothing.
func (a *nodeActor) binding() *pb.Fence {
	if len(a.tenants.byID) == 0 {
		return nil
	}
	return a.fence
}

// admit reports whether the present message is an order to follow.
func (a *nodeActor) admit(ctx actor.Context, fence *pb.Fence) bool {
	if a.leader == nil || ctx.Sender().GetAddress() != a.leader.Address || a.vacate != nil {
		return false
	}
	if err := obeys(a.binding(), fence); err != nil {
		a.unfollow(err)
		return false
	}
	a.fence = fence
	return true
}

func (a *nodeActor) obey(ctx actor.Context, order *pb.BundleOrder) {
	t := a.tenants.byID[keyOfBundle(order.Id)]
	if t == nil {
		t = &tenant{order: order, release: func() {}}
		if a.config.Hold != nil {
			t.release = a.config.Hold(order.Id.Group)
		}
		bundle := &bundleActor{id: order.Id, held: a.tenants.offer(t, a.faults()), run: a.config.Run, workers: map[workerKey]*supervised{}}
		bundle.stores = stores{open: a.config.OpenStore, hosted: map[workerKey]contract.Store{}}
		t.pid = spawn(ctx, "bundle", func() actor.Actor { return bundle })
		a.tenants.add(t)
	} else if order.Fence.Index < t.order.Fence.Index {
		return
	}
	t.order = order
	ctx.Send(t.pid, order)
}

func (a *nodeActor) evict(ctx actor.Context, id *pb.BundleId) {
	if t := a.tenants.byID[keyOfBundle(id)]; t != nil {
		ctx.Send(t.pid, evict{})
	}
}

func (a *nodeActor) terminated(ctx actor.Context, m *actor.Terminated) {
	if a.leader != nil && m.Who.Equal(a.leader) {
		if m.Why == actor.TerminatedReason_AddressTerminated {
			a.unfollow(context.Cause(a.following.link.Context()))
		} else {
			a.unfollow(contract.ErrNotLeader)
		}
		return
	}
	if t := a.tenants.byPID[m.Who.Id]; t != nil && t.pid.Equal(m.Who) {
		t.release()
		for _, next := range a.tenants.remove(t, a.faults()) {
			ctx.Send(next.pid, grant{})
		}
	}
	a.settle(ctx)
}

// settle ends a Vacate once the last bundle is gone.
func (a *nodeActor) settle(ctx actor.Context) {
	if a.vacate == nil || a.vacate.done == nil || len(a.tenants.byID) > 0 {
		return
	}
	if a.leader != nil {
		ctx.Send(a.leader, &pb.Leave{Name: a.self.Name, Generation: a.self.Generation})
	}
	close(a.vacate.done)
	a.vacate.done = nil
}

// HandleFailure gives up on the node. A new bundle actor would not know its predecessor's processes.
func (a *nodeActor) HandleFailure(_ *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	a.config.Fatal(fmt.Errorf("actor %s failed: %v", child.Id, reason))
	supervisor.StopChildren(child)
}
