package judge

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/placement"
)

// sound returns a view in which "whole" has GPU 0 of a and of b, and "half" has half of a's GPU 1.
func sound() View {
	bundle := func(index int, node string, gpu int, share float64) client.BundleInfo {
		return client.BundleInfo{Index: index, Node: node, GPUs: []int{gpu}, Resources: placement.Resources{"GPU": share, "CPU": 1}}
	}
	node := func(name string, second, cpus float64) client.NodeInfo {
		return client.NodeInfo{
			Name: name, State: client.NodeAlive, Resources: placement.Resources{"GPU": 2, "CPU": 4}, Available: placement.Resources{"GPU": second, "CPU": cpus},
			GPUs: []client.GPUInfo{{Index: 0}, {Index: 1, Available: second}},
		}
	}
	groups := func() []client.GroupInfo {
		return []client.GroupInfo{
			{ID: "1", Name: "whole", State: client.GroupCreated, Bundles: []client.BundleInfo{bundle(0, "a", 0, 1), bundle(2, "b", 0, 1)}},
			{ID: "2", Name: "half", State: client.GroupCreated, Bundles: []client.BundleInfo{bundle(0, "a", 1, 0.5)}},
			{ID: "3", Name: "large", State: client.GroupPending, Reason: "no room", Bundles: []client.BundleInfo{{Resources: placement.Resources{"GPU": 8}}}},
			{ID: "4", Name: "old", State: client.GroupRemoved},
		}
	}
	return View{Before: groups(), Nodes: []client.NodeInfo{node("a", 0.5, 2), node("b", 1, 3)}, Groups: groups()}
}

// stare shows a judge one view for long enough that a doubt counts, and returns its first complaint.
func stare(j *Judge, v View) (looks int, err error) {
	for ; err == nil && looks <= doubtLooks; looks++ {
		err = j.weigh(v, time.Unix(int64(looks), 0))
	}
	return looks, err
}

func TestEachInvariantRefusesABadView(t *testing.T) {
	unplace := func(b *client.BundleInfo) { b.Node, b.GPUs = "", nil }
	for _, test := range []struct {
		want string
		// doubt is set where two lists disagree, which one look must not be enough for.
		doubt bool
		spoil func(v *View)
	}{
		{"GPU 0 of node a is booked 1.5000 times over", false, func(v *View) { v.Groups[1].Bundles[0].GPUs[0] = 0 }},
		{"CPU of node a is 1, but 2.0000 is booked", false, func(v *View) { v.Nodes[0].Resources["CPU"] = 1 }},
		{"there is no GPU 7 of node a", false, func(v *View) { v.Groups[1].Bundles[0].GPUs[0] = 7 }},
		{"GPU 1 of node b has failed, but is available", false, func(v *View) { v.Nodes[1].GPUs[1].Fault = "Xid 79" }},
		{"CPU of node b has 2 available", true, func(v *View) { v.Nodes[1].Available["CPU"] = 2 }},
		{"GPU 1 of node a has 1 available", true, func(v *View) { v.Nodes[0].GPUs[1].Available = 1 }},
		{"node b is not alive", true, func(v *View) { v.Nodes[1].State = client.NodeDead }},
		{"is CREATED with bundles [0], but without [2]", false, func(v *View) { unplace(&v.Groups[0].Bundles[1]) }},
		{"CREATED with bundles [0], but without", false, func(v *View) { v.Groups[0].Growing = true; unplace(&v.Groups[0].Bundles[1]) }},
		{"is PENDING with bundles [0], but without [2]", false, func(v *View) { v.Groups[0].State = client.GroupPending; unplace(&v.Groups[0].Bundles[1]) }},
		{"the job of group", true, func(v *View) {
			v.Groups[2].Job, v.Groups[2].State = "3", client.GroupCreated
			v.Jobs = []client.JobInfo{{ID: "3", Workers: []client.WorkerInfo{{State: client.WorkerWaiting}}}}
		}},
		{"is REMOVED, but holds", false, func(v *View) { v.Groups[1].State = client.GroupRemoved }},
		{"asks for 0.5 devices, and has []", false, func(v *View) { v.Groups[1].Bundles[0].GPUs = nil }},
		{"is STRICT_PACK", false, func(v *View) { v.Groups[0].Strategy = placement.StrictPack }},
		{"are both live", false, func(v *View) { v.Groups[1].Name = "whole" }},
		{"does not say why", true, func(v *View) { v.Groups[2].Reason = "the head is about to look at it" }},
		{`job "j" is PENDING`, false, func(v *View) { v.Jobs = []client.JobInfo{{Name: "j", State: client.JobPending}} }},
		{"has ended, but", false, func(v *View) {
			v.Jobs = []client.JobInfo{{Ended: time.Unix(1, 0), Workers: []client.WorkerInfo{{State: client.WorkerReady}}}}
		}},
		{"has bundle 0 after bundle 0", false, func(v *View) { v.Groups[0].Bundles[1].Index = 0 }},
		{"its index is in use again", false, func(v *View) { v.Groups[0].Bundles[1].Index = 1 }},
		{"was for GPU 8, and is for GPU 4", false, func(v *View) { v.Groups[2].Bundles[0].Resources["GPU"] = 4 }},
		{"was REMOVED, and is CREATED again", false, func(v *View) { v.Groups[3].State = client.GroupCreated }},
		{"gone without a trace", false, func(v *View) { v.Groups = v.Groups[:2] }},
	} {
		t.Run(test.want, func(t *testing.T) {
			var j Judge
			if _, err := stare(&j, sound()); err != nil {
				t.Fatal(err)
			}
			v := sound()
			test.spoil(&v)
			looks, err := stare(&j, v)
			if !errors.Is(err, ErrBroken) || !strings.Contains(err.Error(), test.want) || test.doubt != (looks > 1) {
				t.Errorf("after %d looks: %v", looks, err)
			}
		})
	}
}

// A group that queues again takes later growth into its first placement, ahead of growth that was waiting.
func TestGrowthMayWaitBetweenBundlesThatHaveAPlace(t *testing.T) {
	v := sound()
	g := &v.Groups[0]
	g.Growing, g.Reason = true, "no room"
	g.Bundles = slices.Insert(g.Bundles, 1, client.BundleInfo{Index: 1})
	if _, err := stare(&Judge{}, v); err != nil {
		t.Error(err)
	}
}

func TestADoubtThatGoesAwayIsForgotten(t *testing.T) {
	var j Judge
	for i := range 10 * doubtLooks {
		v := sound()
		if i%doubtLooks != 0 {
			v.Nodes[0].Available["CPU"] = 0
		}
		if err := j.weigh(v, time.Unix(int64(i), 0)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAChangeBetweenTheListsRaisesNoDoubt(t *testing.T) {
	var j Judge
	v := sound()
	v.Groups[1] = client.GroupInfo{ID: "2", State: client.GroupRemoved}
	if err := j.weigh(v, time.Now()); err != nil || len(j.doubts) > 0 {
		t.Errorf("got %v, and the doubts %v", err, j.doubts)
	}
}
