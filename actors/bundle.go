package actors

import (
	"context"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/pb"
)

// bundleActor holds a bundle's devices, and supervises the workers in it. It
// stops only when their processes are gone, which is what frees the devices.
type bundleActor struct {
	id      *pb.BundleId
	run     contract.RunFunc
	held    bool
	evicted bool
	// wanted are the workers of the latest order.
	wanted  []*pb.WorkerOrder
	workers map[workerKey]*supervised
	stores  stores
}

// supervised is a worker that the bundle has started, or has been told to stop before it could.
type supervised struct {
	stop  context.CancelFunc
	reach *pb.Reach
	exit  *pb.Exit
}

// Messages to a bundle actor, beside its orders.
type (
	// grant says that the earlier users of its devices are gone.
	grant struct{}
	// evict makes it stop its workers, and then itself.
	evict struct{}

	workerReady struct {
		worker *supervised
		reach  *pb.Reach
	}
	workerExited struct {
		worker *supervised
		exit   *pb.Exit
	}
)

func (a *bundleActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *pb.BundleOrder:
		if !a.evicted {
			a.wanted = m.Workers
			a.stores.reconcile(m.Stores)
		}
	case grant:
		a.held = true
	case evict:
		a.evicted, a.wanted = true, nil
	case workerReady:
		m.worker.reach = m.reach
	case workerExited:
		m.worker.exit = m.exit
	case *actor.Stopping:
		a.wanted = nil
		a.dismiss()
		a.stores.reconcile(nil)
		return
	default:
		return
	}

	lingering := a.dismiss()
	if a.evicted {
		if !lingering {
			ctx.Stop(ctx.Self())
		}
		return
	}
	report := &pb.BundleReport{Id: a.id, Held: a.held, Stores: a.stores.reports}
	for _, order := range a.wanted {
		// One that is no longer wanted may be an earlier generation of this one, on the same GPU.
		if worker := a.reconcile(ctx, order, a.held && !lingering); worker != nil {
			report.Workers = append(report.Workers, &pb.WorkerReport{Id: order.Id, Reach: worker.reach, Exit: worker.exit})
		}
	}
	ctx.Send(ctx.Parent(), report)
}

// dismiss stops the workers that are not wanted, forgets those that are gone, and reports whether any linger.
func (a *bundleActor) dismiss() (lingering bool) {
	wanted := make(map[workerKey]bool, len(a.wanted))
	for _, order := range a.wanted {
		wanted[keyOf(order.Id)] = true
	}
	for key, worker := range a.workers {
		if wanted[key] {
			continue
		}
		if worker.stop(); worker.exit != nil {
			delete(a.workers, key)
		} else {
			lingering = true
		}
	}
	return lingering
}

// reconcile acts on one worker's order. It returns nil for a worker that cannot start yet.
func (a *bundleActor) reconcile(ctx actor.Context, order *pb.WorkerOrder, mayStart bool) *supervised {
	key := keyOf(order.Id)
	switch worker := a.workers[key]; {
	case worker != nil && order.Stop:
		worker.stop()
	case worker == nil && order.Stop:
		a.workers[key] = &supervised{stop: func() {}, exit: neverStarted()}
	case worker == nil && order.Inherited:
		a.workers[key] = &supervised{stop: func() {}, exit: &pb.Exit{
			Code: 1, Cause: "it no longer ran when the head was restored from a snapshot, and how it ended is lost", UnixNano: time.Now().UnixNano(),
		}}
	case worker == nil && mayStart:
		a.workers[key] = a.start(ctx, order)
	}
	return a.workers[key]
}

// start runs a worker in a goroutine whose last act is to report the exit, for which this actor waits.
func (a *bundleActor) start(ctx actor.Context, order *pb.WorkerOrder) *supervised {
	life, stop := context.WithCancel(context.Background())
	worker := &supervised{stop: stop}
	root, self := ctx.ActorSystem().Root, ctx.Self()
	go func() {
		select {
		case <-time.After(time.Duration(order.DelayMs) * time.Millisecond):
			exit := a.run(life, order, func(reach *pb.Reach) { root.Send(self, workerReady{worker, reach}) })
			exit.Stopped = life.Err() != nil && !exit.Confessed
			root.Send(self, workerExited{worker, exit})
		case <-life.Done():
			root.Send(self, workerExited{worker, neverStarted()})
		}
	}()
	return worker
}

func neverStarted() *pb.Exit {
	return &pb.Exit{Code: 1, Cause: "stopped before it started", Stopped: true, NeverStarted: true, UnixNano: time.Now().UnixNano()}
}
