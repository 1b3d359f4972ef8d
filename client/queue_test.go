package client_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

func saying(text string) func(client.GroupInfo) bool {
	return func(info client.GroupInfo) bool { return strings.Contains(info.Reason, text) }
}

// An earmark is not stored, so a new leader must come to the same one before it places anything.
func TestAnEarmarkOutlastsTheHeadsRestart(t *testing.T) {
	s := start(t, nodes(2, 2))
	reserve := func(name string, each float64) *client.Group {
		return must(s.client.Create(s.ctx, placement.Request{Name: name, Bundles: gpus(1, each)}, client.Detached()))(t)
	}
	first := reserve("first", 1)
	check(t, first.Wait(s.ctx))
	check(t, reserve("second", 2).Wait(s.ctx))
	gang, small, last := reserve("gang", 2), reserve("small", 1), reserve("last", 2)
	blocked := saying(`group "gang" is ahead in the queue, and has earmarked node-0`)
	s.groupWhen(small, blocked)

	s.Kill("head-0")
	s.Restart("head-0")
	s.groupWhen(must(s.Client().Group(s.ctx, "small"))(t), blocked)
	check(t, first.Release(s.ctx))
	check(t, gang.Wait(s.ctx))
	// The reason of one that is no nearer to a place is renewed too.
	s.groupWhen(last, saying(`group "gang" holds 2`))
}

func TestPreemptedJobSavesItsStateAndRunsAgain(t *testing.T) {
	s := start(t, nodes(1, 2))
	dir := t.TempDir()
	// On SIGTERM it writes a checkpoint, once the test lets it. With a checkpoint, it finishes.
	const script = `cd "$0"; test -e saved && exit 0
		trap 'until test -e go; do sleep 0.02; done; touch saved; exit 1' TERM
		echo trapped; while :; do sleep 0.02; done`
	low := must(s.client.Submit(s.ctx, job.Spec{
		Name: "low", Preemptible: true, Roles: []job.Role{{Name: "main", Resources: placement.Resources{"GPU": 2}, Command: []string{"sh", "-c", script, dir}}},
	}))(t)
	for _, err := range low.FollowLogs(s.ctx) {
		check(t, err)
		break
	}
	peer := must(s.client.Create(s.ctx, placement.Request{Name: "peer", Bundles: gpus(1, 2)}))(t)
	s.groupWhen(peer, saying("first in the queue"))

	high := must(s.client.Create(s.ctx, placement.Request{Name: "high", Priority: 1, Bundles: gpus(1, 1)}))(t)
	s.groupWhen(high, saying(`the preempted workers of job "low"`))
	check(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
	check(t, high.Wait(s.ctx))
	must(os.Stat(filepath.Join(dir, "saved")))(t)
	info := must(low.Info(s.ctx))(t)
	equal(t, []any{info.State, info.Preempted.By}, `[PENDING group "high"]`)

	// It is older than the peer, which would otherwise keep the GPUs.
	check(t, high.Release(s.ctx))
	check(t, low.Wait(s.ctx))
	check(t, peer.Wait(s.ctx))
}

// Twelve bundles that all differ take more steps on these nodes than the scheduler spends before it hands the search out.
func TestAHardRequestIsPlacedByASearchOfItsOwn(t *testing.T) {
	s := startAlone(t, nodes(7, 0)) // The search needs seconds of CPU, and would starve beside other clusters.
	hard := placement.Request{Strategy: placement.Spread}
	for i := range 12 {
		hard.Bundles = append(hard.Bundles, placement.Resources{"CPU": 1 + float64(i)/16})
	}
	slow := must(s.client.Create(s.ctx, hard))(t)
	must(s.client.Reserve(s.ctx, placement.Request{Bundles: cpus(1)}))(t)
	check(t, slow.Wait(s.ctx))
	used := map[string]bool{}
	for _, bundle := range slow.Bundles() {
		used[bundle.Node] = true
	}
	equal(t, len(used), "7")
}

func TestRanksFollowNodeRankAndGetNearNICs(t *testing.T) {
	s := start(t, clustertest.Config{Nodes: []clustertest.Node{
		{Name: "a", Machine: "nvlink-pairs", NodeRank: new(1)}, {Name: "b", Machine: "nvlink-pairs", NodeRank: new(0)},
	}})
	group := must(s.client.Reserve(s.ctx, placement.Request{Strategy: placement.Spread, Bundles: gpus(2, 2)}))(t)
	equal(t, group.Bundles(), "[bundle 0: node b, GPUs 0,1 (simulated) bundle 1: node a, GPUs 0,1 (simulated)]")
	actors := must(group.Spawn(s.ctx, "probe"))(t)
	equal(t, must(client.Call[Identity](s.ctx, actors[0], Who{}))(t).Node, "b")
	equal(t, group.Bundles()[0].NICs, "[mlx5_0]")
}

func TestAnInstanceMovesWholeWhenItsNodeHasNoRoomLeft(t *testing.T) {
	s := start(t, clustertest.Config{Nodes: clustertest.Nodes(3, 2), Repair: 100 * time.Millisecond})
	serving := must(s.client.Submit(s.ctx, job.Spec{Roles: []job.Role{{
		Name: "engine", Workers: 4, InstanceSize: 2, MinInstances: 1, Resources: placement.Resources{"GPU": 1},
		Topology: []placement.Domain{{Level: placement.NodeLevel}}, Command: []string{"sleep", "600"},
	}}}))(t)
	runsOn := func(want string) {
		for info, err := range serving.Watch(s.ctx) {
			check(t, err)
			var places []any
			for _, w := range info.Endpoints() {
				places = append(places, w.Node, w.Generation)
			}
			if fmt.Sprint(places) == want {
				return
			}
		}
		t.Fatalf("the job ended without running on %s", want)
	}
	runsOn("[node-0 1 node-0 1 node-1 1 node-1 1]")
	s.FailGPU("node-0", 0, "")
	runsOn("[node-2 2 node-2 2 node-1 1 node-1 1]")
}
