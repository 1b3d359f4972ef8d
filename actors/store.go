package actors

import (
	"iter"
	"slices"
	"strings"

	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// A c10d store lives in rank 0's bundle, so it outlasts rank 0's process and needs no head.
// The bundle reports where it listens, the instance records that, and only then are the workers ordered.
//
// Each attempt of a gang has a store of its own, because torch's keys carry no attempt number.
// Actors restart one by one, beside peers that keep the address, so a spawn has one for as long as that bundle stays.

func (g gang) awaitsStore(instance *pb.Instance) bool {
	return g.role.Spec.Program.Store != pb.Program_NOBODY && instance.Store == nil
}

// store returns the id of its store, and the bundle that hosts it.
func (g gang) store() (id *pb.WorkerId, bundle uint32) {
	if g.hostsActors() {
		return &pb.WorkerId{Group: g.group.Id, Role: g.role.Spec.Id}, g.role.Spec.Bundles[0]
	}
	return g.workerID(0), g.bundles()[0]
}

// findStore returns nil while there is a store to wait for.
func (g gang) findStore() *pb.Store {
	id, bundle := g.store()
	if g.hostsActors() && !ledger.Held(g.group.Bundles[bundle]) {
		return &pb.Store{} // One actor's loss must not keep another from restarting.
	}
	for _, report := range g.heard.of(g.group, bundle).GetStores() {
		if keyOf(report.Id) == keyOf(id) {
			return report.Store
		}
	}
	return nil
}

// storeOrders yields the stores that a role needs now, by bundle.
func storeOrders(group *pb.Group, role *pb.Role) iter.Seq2[uint32, *pb.StoreOrder] {
	return func(yield func(uint32, *pb.StoreOrder) bool) {
		program := role.Spec.Program
		for i, instance := range role.Instances {
			g := gang{group: group, role: role, index: i}
			// Workers that are told to stop may still meet, to save a checkpoint.
			needed := ledger.Active(instance) || g.hostsActors() && !ledger.Ended(instance)
			if program.Store == pb.Program_NOBODY || !needed {
				continue
			}
			id, bundle := g.store()
			if ledger.Held(group.Bundles[bundle]) && !yield(bundle, &pb.StoreOrder{Id: id, Host: program.Store, Allow: program.StoreAllow}) || g.hostsActors() {
				return
			}
		}
	}
}

// hostsOf returns pb.StoreOrder.GroupHosts. A node that may only be cut off counts until its bundles move.
func hostsOf(group *pb.Group, nodes map[string]*pb.Node) string {
	var hosts []string
	seen := map[string]bool{}
	for _, bundle := range group.Bundles {
		if !seen[bundle.Node] {
			seen[bundle.Node], hosts = true, append(hosts, nodes[bundle.Node].GetHosts()...)
		}
	}
	slices.Sort(hosts)
	return strings.Join(slices.Compact(hosts), " ")
}

// stores are those of one bundle.
type stores struct {
	open    func(*pb.StoreOrder) contract.Store
	hosted  map[workerKey]contract.Store
	reports []*pb.StoreReport
}

// reconcile closes before it opens, so that a narrow range of ports is enough.
func (s *stores) reconcile(orders []*pb.StoreOrder) {
	for key, store := range s.hosted {
		if !slices.ContainsFunc(orders, func(order *pb.StoreOrder) bool { return keyOf(order.Id) == key }) {
			store.Close()
			delete(s.hosted, key)
		}
	}
	s.reports = nil
	for _, order := range orders {
		key := keyOf(order.Id)
		if s.hosted[key] == nil {
			s.hosted[key] = s.open(order)
		}
		s.reports = append(s.reports, &pb.StoreReport{Id: order.Id, Store: s.hosted[key].Follow(order)})
	}
}
