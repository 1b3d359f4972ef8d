package ledger

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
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
		for _, seed := range rapid.SliceOfN(rapid.Uint64(), 50, 110).Draw(t, "steps") {
			r := rand.New(rand.NewPCG(seed, uint64(len(proposed))))
			proposed = append(proposed, propose(r, steady.State))
			entry := proposed[len(proposed)-1]
			if r.IntN(6) == 0 {
				entry = proposed[r.IntN(len(proposed))]
			}
			restart := r.IntN(10) == 0
			if restart {
				restarted.State = must(Restore(must(restarted.Snapshot())))
				image, encoded := steady.Image(), must(steady.Snapshot())
				defer func() {
					var later bytes.Buffer
					if err := image.Encode(&later); err != nil || !bytes.Equal(later.Bytes(), encoded) {
						t.Fatalf("later entries changed an image: %v", err)
					}
				}()
			}

			var before []byte
			if restart || r.IntN(2) == 0 {
				before = picture(steady.State)
			}
			if restart && !bytes.Equal(before, picture(restarted.State)) {
				t.Fatalf("a restored state differs before entry %d", steady.Index+1)
			}
			var earlier map[string]standing
			if before == nil { // Each check is costly, so they take turns.
				earlier = standings(steady.State)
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
			checkChange(t, earlier, steady.State, change)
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
				} else if node.Gpus[index].Fault != "" && bundle.Leaving == "" {
					t.Fatalf("group %s stays on the faulty GPU %v", id, d)
				}
			}
		}
		checkShape(t, s, group, held)
	}
	for name := range s.Nodes {
		for index, free := range s.Capacity.AvailableGPUs(name) {
			if booked := shares[device{name, uint32(index)}]; free != 1-booked && s.Nodes[name].Gpus[index].Fault == "" {
				t.Fatalf("GPU %d of node %s has %v free, with %v booked", index, name, free, booked)
			}
		}
	}
}

// checkShape holds a group that has so many bundles on live nodes to what its state says.
func checkShape(t reporter, s *State, group *pb.Group, held int) {
	var missing, lacks, leaves bool
	placed := map[uint64][2]bool{} // By growth: whether some of it is placed, and some is not.
	used, needed := inUse(group), Needed(group)
	for i, bundle := range group.Bundles {
		missing = missing || !Held(bundle) && !bundle.Removed && bundle.Growth == 0 && used[i]
		lacks, leaves = lacks || needed[i] && !Held(bundle), leaves || bundle.Leaving != ""
		placed[bundle.Growth] = [2]bool{placed[bundle.Growth][0] || Held(bundle), placed[bundle.Growth][1] || !Held(bundle)}
	}
	removed, job := group.State == pb.Group_REMOVED, s.Jobs[group.Id] != nil
	ended := job && !slices.ContainsFunc(group.Roles, func(role *pb.Role) bool { return !RoleEnded(role) })
	for growth, some := range placed {
		if growth != 0 && some[0] && some[1] && !job {
			t.Fatalf("group %s has half of its growth: %v", group.Id, group)
		}
	}
	if missing && !ended && (group.State == pb.Group_CREATED || group.State == pb.Group_PENDING && held > 0) || removed && held > 0 ||
		s.IsWaiting(group.Id) != (lacks && !removed) || missing && !lacks && !leaves && !group.Requeueing && !removed || group.PreemptedBy != "" && lacks {
		t.Fatalf("group %s has %d bundles (waiting: %v), and is %v", group.Id, held, s.IsWaiting(group.Id), group)
	}
	active := slices.ContainsFunc(group.Roles, func(role *pb.Role) bool { return slices.ContainsFunc(role.Instances, Active) })
	if (leaves || group.Requeueing) && !active {
		t.Fatalf("an eviction waits for nothing in %v", group)
	}
	if err := PlacementRequest(group.Request).Validate(); err != nil || len(group.Bundles) != len(group.Request.Bundles) {
		t.Fatalf("the request is spoiled (%v) in %v", err, group)
	}
}

// standing is what the scheduler reads of a group. It keeps the records, so it also shows one that is changed in place.
type standing struct {
	group *pb.Group
	text  string
}

func standingOf(group *pb.Group) standing {
	kept := &pb.Group{Request: group.Request, Bundles: group.Bundles}
	return standing{kept, fmt.Sprint(encoded(kept), Needed(group), group.PreemptedBy)}
}

func encoded(group *pb.Group) string {
	return string(must(proto.MarshalOptions{Deterministic: true}.Marshal(group)))
}

func standings(s *State) map[string]standing {
	all := map[string]standing{}
	for id, group := range s.Groups {
		if group.State != pb.Group_REMOVED {
			all[id] = standingOf(group)
		}
	}
	return all
}

// checkChange holds a Change to what the scheduler relies on.
func checkChange(t reporter, earlier map[string]standing, s *State, change Change) {
	for id, before := range earlier {
		group := s.Groups[id]
		if !strings.HasPrefix(before.text, encoded(before.group)) {
			t.Fatalf("the request or bundles of group %s were changed in place", id)
		} else if before.text != standingOf(group).text && !slices.Contains(change.Groups, id) {
			t.Fatalf("group %s is not in %v", id, change)
		}
		for i, old := range before.group.Bundles {
			now := group.Bundles[i]
			if Held(old) && !Held(now) && !change.Room {
				t.Fatalf("bundle %d of group %s was freed without a word", i, id)
			} else if now.Generation == s.Index && s.Drains[now.Node] != nil {
				t.Fatalf("bundle %d of group %s was placed on a draining node", i, id)
			}
		}
	}
}

// plan places what a group needs, as the scheduler would, or places nothing.
func plan(s *State, id string) *pb.Entry {
	group := s.Groups[id]
	if group == nil {
		return placeBundles(id, nil)
	}
	request, slots := PlacementRequest(group.Request), Slots(group.Bundles)
	part, indices, kept := placement.Request{Strategy: request.Strategy}, []int{}, []placement.Slot{}
	for i, needed := range Needed(group) {
		if needed || Held(group.Bundles[i]) {
			part.Bundles, indices, kept = append(part.Bundles, request.Bundles[i]), append(indices, i), append(kept, slots[i])
		}
	}
	if s.IsWaiting(id) {
		queue := placement.NewQueue()
		queue.Add(placement.Entry{ID: id, Request: part, Kept: kept})
		step, _ := queue.Next(s.Capacity)
		for i, slot := range step.Slots {
			slots[indices[i]] = slot
		}
	}
	return placeBundles(id, Bundles(slots))
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// propose returns an entry that mostly makes sense in s.
func propose(r *rand.Rand, s *State) *pb.Entry {
	live := []string{"unknown"}
	for _, group := range sorted(slices.Collect(maps.Values(s.Groups)), (*pb.Group).GetId) {
		if group.State != pb.Group_REMOVED {
			live = append(live, group.Id)
		}
	}
	id, fresh := pick(r, live...), fmt.Sprint("g", s.Index)
	node, role, name := pick(r, "a", "b", "c"), pick(r, "r", "s"), pick(r, "", "", "x", "y")
	generation := s.Nodes[node].GetGeneration()
	owner := pick(r, nil, &pb.Owner{Session: "one"}, &pb.Owner{Session: "two", Worker: &pb.WorkerId{Group: id}})
	waiting := pick(r, append(queueOf(s), id)...)

	switch r.IntN(34) {
	case 0, 1, 2:
		return join(node, generation+pick[uint64](r, 0, 0, 0, 1), pick(r, 2, 2, 2, 2, 1))
	case 3:
		return bury(node, generation)
	case 4, 5:
		bundle := pick(r, placement.Resources{"GPU": 1}, placement.Resources{"GPU": 0.5}, placement.Resources{"GPU": 0.25, "CPU": 3}, placement.Resources{"GPU": 2})
		strategy := pick(r, placement.Pack, placement.Spread, placement.StrictSpread)
		return create(fresh, RequestRecord(placement.Request{
			Name: name, Namespace: pick(r, "", "", "lab"), Strategy: strategy, Bundles: placement.Repeat(1+r.IntN(2), bundle), Priority: r.IntN(3), Preemptible: r.IntN(4) > 0,
		}), owner)
	case 6, 7, 8, 20, 21:
		return plan(s, waiting)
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
		return pick(r, evictGroup(waiting), releaseStranded(waiting), remove(id), remove(name))
	case 15:
		return submit(fresh, pick(r, "x", "y"), owner, pick(r, []*pb.RoleSpec{gangs(role, 1, 0)}, []*pb.RoleSpec{spec("r", ""), spec("s", "")})...)
	case 16:
		return pick(r, stopJob(id, pb.Job_FAILED), endJob(id), endJob(id), endSession(pick(r, "one", "two")))
	case 17:
		return addRole(id, spec(role, name))
	case 22, 23:
		return preempt(waiting, pick(r, []string{id}, []string{id}, []string{id, pick(r, live...)})...)
	case 24, 25:
		return pick(r, drain(node, 0), drain(node, 1), clearNode(node), clearNode(node), resume(node), resume(node), retireGPU(node, generation, uint32(r.IntN(2))))
	case 26:
		return grow(id, fresh, request("", 1+r.IntN(2)))
	case 27:
		return shrink(id, uint32(r.IntN(3)))
	case 28, 29:
		return scale(pick(r, "x", "y"), fresh, role, 1+r.IntN(3))
	case 18:
		return revised(s, pick(r, set(id, succeeded, role), set(id, succeeded, "r", "s")))
	case 19:
		return pick(r, stopRole(id, role), addRole(id, spec(role, name)))
	default:
		entry := revised(s, set(id, pick(r, running, running, stopped), role))
		entry.GetSetInstances().Updates[0].Index = uint32(r.IntN(max(1, len(RoleOf(s.Groups[id], role).GetInstances()))))
		return entry
	}
}
