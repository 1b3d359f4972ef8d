package ledger

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// One history goes to two ledgers, of which one keeps being restored from its
// snapshot. Entries come late, twice and out of order, as from slow actors and retrying clients.
func TestRandomHistories(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steady, restarted := logOf(t), logOf(t)
		var proposed []*pb.Entry
		// Each step is a seed, so that choices are uniform and a failing history still shrinks by steps.
		for _, seed := range rapid.SliceOfN(rapid.Uint64(), 50, 100).Draw(t, "steps") {
			r := rand.New(rand.NewPCG(seed, uint64(len(proposed))))
			proposed = append(proposed, propose(r, steady.State))
			entry := proposed[len(proposed)-1]
			if r.IntN(6) == 0 {
				entry = proposed[r.IntN(len(proposed))]
			}
			restart := r.IntN(10) == 0
			if restart {
				restarted.State = must(Restore(must(restarted.Snapshot())))
			}

			var before []byte
			if restart || r.IntN(2) == 0 {
				before = picture(steady.State)
			}
			if restart && !bytes.Equal(before, picture(restarted.State)) {
				t.Fatalf("a restored state differs before entry %d", steady.Index+1)
			}
			change, err := steady.offer(entry)
			t.Logf("%d: %v: %v", steady.Index, entry, err)
			if err != nil && before != nil && !bytes.Equal(before, picture(steady.State)) {
				t.Fatalf("a refused entry changed the state")
			}
			if again, againErr := restarted.offer(entry); fmt.Sprint(change, err) != fmt.Sprint(again, againErr) {
				t.Fatalf("it gave %v, %v; but after a restore %v, %v", change, err, again, againErr)
			}
			checkBookings(t, steady.State)
		}
		if !bytes.Equal(picture(steady.State), picture(restarted.State)) {
			t.Fatalf("restores changed where the history ends")
		}
	})
}

// checkBookings adds up the groups' bundles by itself. Its amounts are exact in binary.
func checkBookings(t reporter, s *State) {
	type device struct {
		node  string
		index uint32
	}
	shares, cpus := map[device]float64{}, map[string]float64{}
	for id, group := range s.Groups {
		held := 0
		for i, bundle := range group.Bundles {
			if bundle.Node == "" || bundle.Lost {
				continue
			}
			held++
			need, node := group.Request.Bundles[i].Resources, s.Nodes[bundle.Node]
			if cpus[bundle.Node] += need["CPU"]; node.GetState() != pb.Node_ALIVE || cpus[bundle.Node] > node.Resources["CPU"] {
				t.Fatalf("group %s holds CPUs that node %s does not have", id, bundle.Node)
			}
			for _, index := range bundle.Gpus {
				d := device{bundle.Node, index}
				if shares[d] += min(1, need["GPU"]); shares[d] > 1 || int(index) >= len(node.Gpus) {
					t.Fatalf("GPU %v is booked %v times over, or does not exist", d, shares[d])
				}
			}
		}
		whole, removed := held == len(group.Bundles), group.State == pb.Group_REMOVED
		if group.State == pb.Group_CREATED && !whole || group.State == pb.Group_PENDING && !whole && held > 0 ||
			removed && held > 0 || s.IsWaiting(id) != (!whole && !removed) {
			t.Fatalf("group %s is %v with %d of %d bundles (waiting: %v)", id, group.State, held, len(group.Bundles), s.IsWaiting(id))
		}
	}
	for name := range s.Nodes {
		for index, free := range s.Capacity.AvailableGPUs(name) {
			if booked := shares[device{name, uint32(index)}]; free != 1-booked {
				t.Fatalf("GPU %d of node %s has %v free, with %v booked", index, name, free, booked)
			}
		}
	}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// propose returns an entry that mostly makes sense in s.
func propose(r *rand.Rand, s *State) *pb.Entry {
	live := []string{"unknown"}
	for _, group := range byKey(s.Groups) {
		if group.State != pb.Group_REMOVED {
			live = append(live, group.Id)
		}
	}
	id, fresh := pick(r, live...), fmt.Sprint("g", s.Index)
	node, role, name := pick(r, "a", "b", "c"), pick(r, "r", "s"), pick(r, "", "", "x", "y")
	generation := s.Nodes[node].GetGeneration()
	owner := pick(r, nil, &pb.Owner{Session: "one"}, &pb.Owner{Session: "two", Worker: &pb.WorkerId{Group: id}})
	waiting := pick(r, append(s.Waiting(), id)...)

	switch r.IntN(20) {
	case 0, 1, 2:
		return join(node, generation+pick[uint64](r, 0, 0, 0, 1), pick(r, 2, 2, 2, 2, 1))
	case 3:
		return bury(node, generation)
	case 4, 5:
		bundle := pick(r, placement.Resources{"GPU": 1}, placement.Resources{"GPU": 0.5}, placement.Resources{"GPU": 0.25, "CPU": 3}, placement.Resources{"GPU": 2})
		strategy := pick(r, placement.Pack, placement.Spread, placement.StrictSpread)
		return create(fresh, RequestRecord(placement.Request{Name: name, Strategy: strategy, Bundles: placement.Repeat(1+r.IntN(2), bundle)}), owner)
	case 6, 7, 8:
		group := s.Groups[waiting]
		slots, _ := s.Capacity.Plan(PlacementRequest(group.GetRequest()), Slots(group.GetBundles()))
		return placeBundles(waiting, Bundles(slots))
	case 9: // A plan that takes no notice of what is booked.
		bundles := slices.Clone(s.Groups[waiting].GetBundles())
		for i, bundle := range bundles {
			if !Held(bundle) {
				bundles[i] = &pb.Bundle{Node: pick(r, node, "a"), Gpus: pick(r, []uint32{0}, []uint32{1}, []uint32{1, 0})}
			}
		}
		return placeBundles(waiting, bundles)
	case 10, 11, 12, 13:
		return confirm(id, Generation(cmp.Or(s.Groups[id], &pb.Group{})))
	case 14:
		return pick(r, requeue(waiting), remove(id), remove(name))
	case 15:
		return submit(fresh, pick(r, "x", "y"), owner, spec(role, ""))
	case 16:
		return pick(r, stopJob(id, pb.Job_FAILED), endJob(id), endJob(id), endSession(pick(r, "one", "two")))
	case 17:
		return addRole(id, spec(role, name))
	default:
		return pick(r, set(id, running, role), set(id, succeeded, role), set(id, succeeded, "r", "s"), stopRole(id, role))
	}
}
