package actors

import (
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// wholeGPU is one GPU, in the unit of pb.BundleOrder.GpuShare.
const wholeGPU = 10_000

// nodeOrder is an order and where it goes.
type nodeOrder struct {
	*pb.BundleOrder
	node string
}

// ordersFor returns what each bundle that is on a live node should be. It leaves out
// those whose generation is no later than settled, which must be 0 for a group with roles.
func ordersFor(group *pb.Group, nodes map[string]*pb.Node, settled uint64) []nodeOrder {
	orders := make([]nodeOrder, len(group.Bundles))
	for i, bundle := range group.Bundles {
		if ledger.Held(bundle) && bundle.Generation > settled {
			resources := placement.Resources(group.Request.Bundles[i].Resources)
			orders[i] = nodeOrder{node: bundle.Node, BundleOrder: &pb.BundleOrder{
				Id:   &pb.BundleId{Group: group.Id, Index: uint32(i), Generation: bundle.Generation},
				Gpus: bundle.Gpus, GpuShare: uint32(resources.DeviceShare()), Accelerator: ledger.Accelerator(group, i),
			}}
		}
	}
	hosts := sync.OnceValue(func() string { return hostsOf(group, nodes) })
	for _, role := range group.Roles {
		for bundle, store := range storeOrders(group, role) {
			store.GroupHosts = hosts()
			orders[bundle].Stores = append(orders[bundle].Stores, store)
		}
		for i := range role.Instances {
			for _, worker := range (gang{group: group, role: role, index: i}).orders() {
				order := orders[worker.Bundle]
				order.Workers = append(order.Workers, worker)
			}
		}
	}
	return slices.DeleteFunc(orders, func(order nodeOrder) bool { return order.BundleOrder == nil })
}

// orders covers the workers that the ledger has not seen exit. Nodes forget the others.
func (g gang) orders() (orders []*pb.WorkerOrder) {
	instance, spec := g.instance(), g.role.Spec
	var seats []seat
	var worlds int
	for position, worker := range instance.Workers {
		b := g.bundles()[position]
		bundle := g.group.Bundles[b]
		if !ledger.Running(worker) || !ledger.Held(bundle) || bundle.Generation != worker.BundleGeneration {
			continue
		}
		if instance.State == pb.Instance_STOPPING {
			orders = append(orders, &pb.WorkerOrder{Id: g.workerID(position), Bundle: b, Stop: true})
			continue
		}
		if g.awaitsStore(instance) {
			continue
		}
		if seats == nil {
			seats, worlds = g.seats()
		}
		rank, worldSize := g.rank(position)
		order := &pb.WorkerOrder{
			Id: g.workerID(position), Bundle: b, DelayMs: uint32(backOff(instance.Restarts).Milliseconds()),
			Program: spec.Program, Role: spec.Name, PublicName: spec.PublicName, Log: ledger.LogOf(g.group), Job: g.group.Job,
			Rank: uint32(rank), WorldSize: uint32(worldSize),
			LocalRank: uint32(seats[position].rank), LocalWorldSize: uint32(seats[position].size),
			Gpus: bundle.Gpus, VisibleGpus: seats[position].visible,
			Accelerator: ledger.Accelerator(g.group, int(b)), Nics: bundle.Nics, Namespace: g.group.Request.Namespace,
			Store: instance.Store, Restarts: instance.Restarts, MaxRestarts: spec.MaxRestarts,
			GroupRank: uint32(rank), GroupWorldSize: uint32(worldSize), Inherited: instance.Generation <= instance.GenerationFloor,
		}
		if !g.hostsActors() {
			order.Instance, order.GroupRank, order.GroupWorldSize = uint32(g.index), uint32(seats[position].world), uint32(worlds)
		}
		orders = append(orders, order)
	}
	return orders
}

// seat is a worker's place among its instance's workers on one node.
type seat struct {
	rank, size int
	visible    []uint32
	// world numbers its local world, in the order of their first ranks.
	world int
}

// seats keeps the rule that cuda:LOCAL_RANK is a worker's own GPU. Commands with
// one GPU each see those of their neighbours too, in rank order, as under torchrun.
// Any other worker with GPUs sees only its own, and is alone in its local world.
// That includes two that share a device, since CUDA refuses a list that repeats one.
func (g gang) seats() (seats []seat, worlds int) {
	neighbours := map[string][]int{}
	for position, worker := range g.instance().Workers {
		neighbours[worker.Node] = append(neighbours[worker.Node], position)
	}
	gpusOf := func(position int) []uint32 { return g.group.Bundles[g.bundles()[position]].Gpus }
	seats = make([]seat, len(g.bundles()))
	for _, positions := range neighbours {
		var all []uint32
		for _, position := range positions {
			all = append(all, gpusOf(position)...)
		}
		distinct := len(slices.Compact(slices.Sorted(slices.Values(all))))
		oneEach := distinct == len(positions) && !slices.ContainsFunc(positions, func(position int) bool { return len(gpusOf(position)) != 1 })
		together := len(all) == 0 || oneEach && g.role.Spec.Program.Visibility != pb.Program_OWN
		for rank, position := range positions {
			if seats[position] = (seat{size: 1, visible: gpusOf(position)}); together {
				seats[position] = seat{rank: rank, size: len(positions), visible: all}
			}
		}
	}
	for position, worker := range g.instance().Workers {
		if seats[position].rank == 0 {
			seats[position].world = worlds
			worlds++
		} else {
			seats[position].world = seats[neighbours[worker.Node][0]].world
		}
	}
	return seats, worlds
}

// backOff is the pause before an attempt that follows so many failures.
func backOff(restarts uint32) time.Duration {
	if restarts == 0 {
		return 0
	}
	return min(100*time.Millisecond<<min(restarts-1, 7), 10*time.Second)
}
