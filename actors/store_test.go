package actors

import (
	"fmt"
	"testing"

	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/pb"
)

// wantStores compares the stores that are ordered, as NODE#GENERATION(HOSTS), and then the port that each worker is given.
func (s *scene) wantStores(want string) {
	s.t.Helper()
	nodes := map[string]*pb.Node{"a": {Hosts: []string{"A"}}, "b": {Hosts: []string{"B", "A"}}, "c": {Hosts: []string{"C"}}, "d": {Hosts: []string{"D"}}}
	var stores []string
	var ports []uint32
	for _, order := range ordersFor(s.group, nodes, 0) {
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
	order := ordersFor(s.group, nil, 0)[0]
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

func TestGangThatLosesRank0BeforeItHasAStoreStartsElsewhere(t *testing.T) {
	s := newScene(t, "a", "b")
	role := s.add(&pb.RoleSpec{Program: &pb.Program{Store: pb.Program_NODE}})
	s.setLost(0, true)
	s.wantStores("[] [0]") // Rank 1 is told to stop, though it was never told to start.
	s.hear(role, 1, &pb.WorkerReport{Exit: neverStarted()})
	s.move(0, "c")
	s.openStore(7)
	s.want(role, "RUNNING start 2, spent 0: STARTING STARTING")
	s.heard = reports{} // A new leader has only the ledger.
	s.advance()
	s.wantStores("[c#2(A B C)] [7 7]")
}

func TestSpawnKeepsItsStoreWhileAllItsActorsWaitToRestart(t *testing.T) {
	s := newScene(t, "a")
	spec := actorRole(2)
	spec.Program.Store = pb.Program_NODE
	role := s.add(spec)
	role.Instances[0] = &pb.Instance{State: pb.Instance_WAITING}
	s.wantStores("[a#0(A)] []")
	role.Instances[0] = &pb.Instance{State: pb.Instance_FAILED}
	s.wantStores("[] []")
}

// fakeStore has its generation for a port.
type fakeStore struct {
	rig        *rig
	generation uint64
}

func (r *rig) openStore(order *pb.StoreOrder) contract.Store {
	s := fakeStore{r, order.Id.Generation}
	s.note("+")
	return s
}

func (s fakeStore) Follow(*pb.StoreOrder) *pb.Store { return &pb.Store{Port: uint32(s.generation)} }
func (s fakeStore) Close()                          { s.note("-") }

func (s fakeStore) note(event string) {
	s.rig.mu.Lock()
	defer s.rig.mu.Unlock()
	s.rig.stores = append(s.rig.stores, fmt.Sprint(event, s.generation))
}

func TestStoreOutlastsALeaderAndEndsWithItsAttemptOrBundle(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var leader *fakeLeader
		for term, generation := range []uint64{1, 1, 2} {
			leader = r.follow("ours", uint64(term+1))
			leader.say(&pb.BundleOrder{Fence: leader.fence, Id: bundleOf("g"), Stores: []*pb.StoreOrder{{Id: toRun(generation).Id}}})
			leader.mu.Lock()
			stores := leader.reports["g"].GetStores()
			leader.mu.Unlock()
			if len(stores) != 1 || stores[0].Store.Port != uint32(generation) {
				t.Fatalf("the leader of term %d heard of %v, want store %d", term+1, stores, generation)
			}
			if generation == 1 {
				leader.link.Close()
				_ = leader.end() // Any reason will do.
			}
		}
		leader.release("g")
		r.mu.Lock()
		defer r.mu.Unlock()
		if got, want := fmt.Sprint(r.stores), "[+1 -1 +2 -2]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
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
