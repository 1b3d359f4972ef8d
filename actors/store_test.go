package actors

import (
	"fmt"
	"testing"

	"github.com/muster/muster/internal/pb"
)

// wantStores compares the stores that are ordered, as NODE#GENERATION(HOSTS), and then the port that each worker is given.
func (s *scene) wantStores(want string) {
	s.t.Helper()
	nodes := map[string]*pb.Node{"a": {Hosts: []string{"A"}}, "b": {Hosts: []string{"B", "A"}}, "c": {Hosts: []string{"C"}}, "d": {Hosts: []string{"D"}}}
	var stores []string
	var ports []uint32
	for _, order := range ordersFor(s.group, nodes) {
		for _, store := range order.Stores {
			stores = append(stores, fmt.Sprintf("%s#%d(%s)", order.node, store.Id.Generation, store.GroupHosts))
		}
		for _, worker := range order.Workers {
			ports = append(ports, worker.Store.GetPort())
		}
	}
	if got := fmt.Sprint(stores, ports); got != want {
		s.t.Fatalf("got %s, want %s", got, want)
	}
}

// openStore has bundle 0 report the store that it was ordered to host.
func (s *scene) openStore(port uint32) {
	order := ordersFor(s.group, nil)[0]
	s.heard[0] = &pb.BundleReport{Id: order.Id, Stores: []*pb.StoreReport{{Id: order.Stores[0].Id, Store: &pb.Store{Port: port}}}}
	s.advance()
}

func TestGangStartsOnceItsAttemptsStoreListens(t *testing.T) {
	s := newScene(t, "a", "b")
	role := s.add(&pb.RoleSpec{MaxRestarts: 1, Program: &pb.Program{Store: pb.Program_NODE}})
	s.wantStores("[a#1(A B)] []")
	s.openStore(7)
	s.wantStores("[a#1(A B)] [7 7]")
	s.exit(role, 1, 0)
	s.wantStores("[a#1(A B)] [0]") // Rank 1 is stopping, and may still use it.
	s.exit(role, 1, 1)
	s.wantStores("[a#2(A B)] []")
	s.openStore(8)
	s.exit(role, 0, 0)
	s.wantStores("[a#2(A B)] [8]")
	s.exit(role, 0, 1)
	s.wantStores("[] []")
}

func TestActorRestartsWhileItsSpawnHasNoStore(t *testing.T) {
	s := newScene(t, "a", "b")
	spec := actorRole(2)
	spec.Program.Store = pb.Program_NODE
	role := s.add(spec)
	s.openStore(7)
	s.wantStores("[a#0(A B)] [7 7]")
	s.setLost(0, true)
	s.exit(role, 1, 1)
	s.wantStores("[] [0]")
	s.move(0, "c")
	s.openStore(8)
	s.wantStores("[c#0(A B C)] [8 0]")
}

func TestGroupRankCountsLocalWorlds(t *testing.T) {
	for want, slots := range map[string][]string{" 0/2 1/2 0/2": {"b:0", "a:0", "b:1"}, " 0/2 1/2": {"a:01", "a:23"}} {
		s := newScene(t, slots...)
		s.add(&pb.RoleSpec{})
		got := ""
		for _, order := range s.workerOrders() {
			got += fmt.Sprintf(" %d/%d", order.GroupRank, order.GroupWorldSize)
		}
		if got != want {
			t.Errorf("%v: got%s, want%s", slots, got, want)
		}
	}
}
