package client_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

// serving matches a job whose workers are all ready, in these generations.
func serving(generations ...uint64) func(client.JobInfo) bool {
	return func(info client.JobInfo) bool {
		return !info.Growing && slices.EqualFunc(info.Workers, generations, func(w client.WorkerInfo, generation uint64) bool {
			return w.State == client.WorkerReady && w.Generation == generation
		})
	}
}

// printed waits until a job's workers have printed a line so many times.
func (s setting) printed(j *client.Job, text string, times int) {
	s.t.Helper()
	for line, err := range j.FollowLogs(s.ctx) {
		check(s.t, err)
		if line.Text == text {
			if times--; times == 0 {
				return
			}
		}
	}
	s.t.Fatalf("the job ended without printing %q", text)
}

func TestDrainWaitsAndOutlastsRestarts(t *testing.T) {
	s := start(t, nodes(2, 2))
	group, actors := s.spawn(1)
	check(t, s.client.Drain(s.ctx, "node-0"))
	wantError(t, s.client.Drain(s.ctx, "node-7"), client.ErrNotFound, "node-7")
	wantError(t, s.client.Drain(s.ctx, "node-0", client.WithDeadline(-time.Second)), placement.ErrInvalid, "negative")
	wantError(t, s.client.WaitDrained(s.ctx, "node-1"), nil, "not draining")

	whole := placement.Request{Bundles: gpus(3, 1)}
	equal(t, must(s.client.Plan(s.ctx, whole))(t).State, "PENDING")
	equal(t, must(client.Call[Identity](s.ctx, actors[0], Who{}))(t).Node, "node-0")
	check(t, group.Release(s.ctx))
	check(t, s.client.WaitDrained(s.ctx, "node-0"))

	s.Restart("node-0")
	s.Restart(s.Leader())
	s.WaitFor("node-0", client.NodeDraining)
	next := must(s.client.Create(s.ctx, whole))(t)
	equal(t, must(next.Info(s.ctx))(t).Bundles[0].Node, "")
	check(t, s.client.Resume(s.ctx, "node-0"))
	check(t, next.Wait(s.ctx))
}

func TestDeadlineMovesWorkOnlyOnceItHasStopped(t *testing.T) {
	s := start(t, nodes(3, 1))
	saved := filepath.Join(t.TempDir(), "saved")
	j := must(s.client.Submit(s.ctx, job.Spec{Roles: []job.Role{{
		Name: "r", Workers: 2, InstanceSize: 1, Resources: placement.Resources{"GPU": 1}, Env: map[string]string{"SAVED": saved},
		Command: []string{"sh", "-c", `trap 'echo saving; until [ -e $SAVED ]; do sleep 0.02; done; exit 0' TERM; echo up; while :; do sleep 0.02; done`},
	}}}))(t)
	s.printed(j, "up", 2)
	check(t, s.client.Drain(s.ctx, "node-0", client.WithDeadline(time.Millisecond)))
	s.printed(j, "saving", 1)
	// The node's grace period may end the wait first, so all that is sure is that the two go together.
	if info := must(j.Info(s.ctx))(t); info.Workers[0].State == client.WorkerStopping {
		equal(t, fmt.Sprintln(info.Workers[0].Node, info.Workers[0].GPUs, strings.Contains(info.Reason, "node node-0 was drained")), "node-0 [0] true\n")
	}
	s.Restart(s.Leader())
	check(t, os.WriteFile(saved, nil, 0o600))
	check(t, s.client.WaitDrained(s.ctx, "node-0"))

	moved := s.jobWhen(j, serving(2, 1)).Workers[0]
	equal(t, fmt.Sprintln(moved.Bundle, moved.Node, moved.Restarts, moved.LastFailure == nil, moved.LastEviction), "0 node-2 0 true node node-0 was drained\n")
}

func TestStrictPackGroupMovesWholeOrWaits(t *testing.T) {
	s := start(t, nodes(2, 2))
	group := must(s.client.Reserve(s.ctx, placement.Request{Strategy: placement.StrictPack, Bundles: gpus(2, 1)}))(t)
	fragile := must(group.Spawn(s.ctx, "probe", client.InBundles(0)))(t)
	sturdy := must(group.Spawn(s.ctx, "probe", client.InBundles(1), client.WithMaxRestarts(1)))(t)
	inTheWay := must(s.client.Reserve(s.ctx, placement.Request{Bundles: gpus(1, 1)}))(t)
	check(t, s.client.Drain(s.ctx, "node-0", client.WithDeadline(0)))
	check(t, s.client.WaitDrained(s.ctx, "node-0"))
	if info := must(group.Info(s.ctx))(t); info.State != client.GroupRescheduling || info.Reason == "" {
		t.Errorf("with nowhere to go, it is %+v", info)
	}
	wantError(t, errorOf(client.Call[Identity](s.ctx, fragile[0], Who{})), client.ErrActorLost, "node node-0 was drained")
	check(t, inTheWay.Release(s.ctx))
	equal(t, must(client.Call[Identity](s.ctx, sturdy[0], Who{}))(t).Node, "node-1")
}

func TestOnlyTheBundleOnAFaultyGPUMoves(t *testing.T) {
	s := start(t, nodes(1, 3))
	group, actors := s.spawn(2, client.WithMaxRestarts(1))
	s.FailGPU("node-0", 1, "Xid 79")
	info := s.groupWhen(group, func(info client.GroupInfo) bool {
		return info.State == client.GroupCreated && slices.Equal(info.Bundles[1].GPUs, []int{2})
	})
	equal(t, info.Bundles[0].GPUs, "[0]")
	who := must(client.CallAll[Identity](s.ctx, actors, Who{}))(t)
	equal(t, []uint64{who[0].Generation, who[1].Generation}, "[1 2]")
	equal(t, must(s.client.Nodes(s.ctx))(t)[0].GPUs[1].Fault, "Xid 79")
	equal(t, must(s.client.Plan(s.ctx, placement.Request{Bundles: gpus(1, 1)}))(t).State, "PENDING")
}

func TestGroupGrowsAndShrinks(t *testing.T) {
	s := start(t, nodes(2, 2))
	group, actors := s.spawn(3, client.WithMaxRestarts(1))
	equal(t, must(group.Grow(s.ctx, placement.Request{Bundles: gpus(2, 1)}))(t), "[3 4]")
	if info := must(group.Info(s.ctx))(t); info.State != client.GroupCreated || !info.Growing || !strings.HasPrefix(info.Reason, "to grow, ") || s.freeGPUs() != 1 {
		t.Errorf("while its growth waits, it is %+v", info)
	}

	check(t, group.Shrink(s.ctx, 1))
	wantError(t, errorOf(client.Call[Identity](s.ctx, actors[1], Who{})), client.ErrActorLost, "removed from the group")
	check(t, group.Wait(s.ctx))
	equal(t, must(client.Call[Identity](s.ctx, actors[2], Who{}))(t).Generation, "1")

	var bundles []int
	for _, actor := range must(group.Spawn(s.ctx, "probe"))(t) {
		bundles = append(bundles, actor.Bundle())
	}
	equal(t, bundles, "[0 2 3 4]")
	equal(t, len(group.Bundles()), "4")
	equal(t, must(group.Spawn(s.ctx, "probe", client.InAnyBundle(1)))(t)[0].Bundle(), "3")
	wantError(t, errorOf(group.Spawn(s.ctx, "probe", client.InBundles(1))), placement.ErrInvalid, "bundle 1 was removed")
}

func TestScalingLeavesTheOtherInstancesRunning(t *testing.T) {
	s := start(t, nodes(3, 2))
	j := must(s.client.Submit(s.ctx, job.Spec{Roles: []job.Role{
		{Name: "engine", Workers: 2, Resources: placement.Resources{"GPU": 1}, Command: []string{"sleep", "600"}, Topology: []placement.Domain{{Level: "node"}}},
		{Name: "router", Command: []string{"sleep", "600"}},
	}}))(t)
	s.jobWhen(j, serving(1, 1, 1))
	check(t, j.Scale(s.ctx, map[string]int{"engine": 3}))
	s.jobWhen(j, serving(1, 1, 1, 1, 1, 1, 1))
	check(t, j.Scale(s.ctx, map[string]int{"engine": 1}))
	equal(t, s.freeGPUs(), "4")

	check(t, j.Scale(s.ctx, map[string]int{"engine": 2}))
	workers := s.jobWhen(j, serving(1, 1, 2, 2, 1)).Workers // An instance's number may come again, but never its generation.
	equal(t, []any{workers[2].Bundle, workers[3].Bundle, workers[2].Node == workers[3].Node}, "[3 4 true]")
	check(t, j.Stop(s.ctx))
	wantError(t, j.Scale(s.ctx, map[string]int{"engine": 1}), client.ErrRemoved, "has ended")
}

func TestNamesLiveInNamespaces(t *testing.T) {
	s := start(t, nodes(1, 0))
	lab := s.Client(client.WithNamespace("lab"))
	request := placement.Request{Name: "g", Bundles: cpus(2)}
	mine, theirs := must(s.client.Reserve(s.ctx, request))(t), must(lab.Reserve(s.ctx, request))(t)
	must(mine.Spawn(s.ctx, "probe", client.WithName("cache")))(t)
	wantError(t, errorOf(lab.Actors(s.ctx, "cache")), client.ErrNotFound, `in namespace "lab"`)
	actors := must(theirs.Spawn(s.ctx, "probe", client.InBundles(0), client.WithName("cache")))(t)
	equal(t, must(lab.Group(s.ctx, "g"))(t).ID(), theirs.ID())
	equal(t, must(lab.Group(s.ctx, mine.ID()))(t).ID(), mine.ID())

	must(client.Call[struct{}](s.ctx, actors[0], Reserve("child")))(t)
	request.Namespace = "lab"
	wantError(t, errorOf(s.client.Create(s.ctx, request)), client.ErrExists, `in namespace "lab"`)
	names := func(filter client.GroupFilter) (names []string) {
		for _, info := range must(s.client.Groups(s.ctx, filter))(t) {
			names = append(names, info.Namespace+"/"+info.Name)
		}
		return names
	}
	equal(t, names(client.GroupFilter{}), "[default/g]")
	equal(t, names(client.GroupFilter{AllNamespaces: true}), "[default/g lab/g lab/child]")
}

func TestNamespaceComesFromTheEnvironment(t *testing.T) {
	t.Setenv("MUSTER_NAMESPACE", "two words")
	ctx, cancel := context.WithCancel(t.Context())
	cancel() // Nothing is to be dialled.
	wantError(t, errorOf(client.Dial(ctx, client.WithToken(strings.Repeat("0", 64)))), placement.ErrInvalid, "namespace", "two words")
}
