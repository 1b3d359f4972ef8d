package client_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

func TestOnlyADeadNodesBundlesMove(t *testing.T) {
	s, gate := start(t, nodes(3, 1)), newGate(t)
	group, probes := s.spawn(2, client.WithMaxRestarts(1))
	fragile := must(group.Spawn(s.ctx, "probe"))(t)
	must(client.CallAll[int](s.ctx, probes, Append(0)))(t)
	call := client.Start[struct{}](s.ctx, probes[1], Block{gate.name})
	s.receive(gate.entered)

	s.Kill("node-1")
	wantError(t, errorOf(call.Wait(s.ctx)), client.ErrActorLost, "probe rank 1 on node node-1")
	moved := must(client.Call[Identity](s.ctx, probes[1], Who{}))(t)
	equal(t, fmt.Sprint(moved.Node, " ", moved.Rank, moved.Generation), "node-2 1 2")
	equal(t, must(client.Call[int](s.ctx, probes[0], Append(1)))(t), "2")
	wantError(t, errorOf(client.Call[Identity](s.ctx, fragile[1], Who{})), client.ErrActorLost, "node-1")
	check(t, group.Wait(s.ctx))
	equal(t, group.Bundles(), "[bundle 0: node node-0, GPU 0 (simulated) bundle 1: node node-2, GPU 0 (simulated)]")

	wantError(t, errorOf(client.Call[struct{}](s.ctx, probes[1], Panic{})), client.ErrPanic)
	equal(t, must(client.Call[Identity](s.ctx, probes[1], Who{}))(t).Generation, "3") // The move did not spend the budget.
}

func TestCallToALostActorWithNowhereToGoSaysWhy(t *testing.T) {
	s := start(t, nodes(2, 1))
	group, probes := s.spawn(2, client.WithMaxRestarts(1))
	fragile := must(group.Spawn(s.ctx, "probe"))(t)
	s.Kill("node-1")
	s.groupWhen(group, inState(client.GroupRescheduling))
	wantError(t, errorOf(client.Call[Identity](s.ctx, fragile[1], Who{})), client.ErrActorLost, "node-1", "dead")
	brief, cancel := context.WithTimeout(s.ctx, 100*time.Millisecond)
	defer cancel()
	wantError(t, errorOf(client.Call[Identity](brief, probes[1], Who{})), context.DeadlineExceeded, "GPU")

	s.Restart("node-1")
	equal(t, must(client.Call[Identity](s.ctx, probes[1], Who{}))(t).Generation, "2")
}

func TestCutOffNodeLosesWhatHasMovedAndCanBeUsedAgain(t *testing.T) {
	s, gate := start(t, nodes(3, 1)), newGate(t)
	group, probes := s.spawn(2, client.WithMaxRestarts(1))
	call := client.Start[struct{}](s.ctx, probes[1], Block{gate.name})
	s.receive(gate.entered)
	s.Partition("node-1")
	wantError(t, errorOf(call.Wait(s.ctx)), client.ErrActorLost, "node-1")
	equal(t, must(client.Call[Identity](s.ctx, probes[1], Who{}))(t).Node, "node-2")

	s.Heal()
	s.WaitFor("node-1", client.NodeAlive)
	// It is confirmed only once the earlier user of the GPU is gone.
	next := must(s.client.Reserve(s.ctx, placement.Request{Bundles: gpus(1, 1)}))(t)
	equal(t, next.Bundles()[0].Node, "node-1")
	equal(t, must(group.Info(s.ctx))(t).Bundles[1].Node, "node-2")
}

func TestCutOffNodeKeepsWhatHasNotMoved(t *testing.T) {
	s := start(t, nodes(2, 1))
	group, probes := s.spawn(2, client.WithMaxRestarts(1))
	must(client.Call[int](s.ctx, probes[1], Append(0)))(t)
	s.Partition("node-1")
	s.groupWhen(group, inState(client.GroupRescheduling))
	s.Heal()
	check(t, group.Wait(s.ctx))
	equal(t, must(client.Call[int](s.ctx, probes[1], Append(1)))(t), "2")
}

func TestGroupThatCannotBeRepairedGivesUpTheRest(t *testing.T) {
	config := nodes(2, 1)
	config.Repair = 200 * time.Millisecond
	s := start(t, config)
	group := must(s.client.Reserve(s.ctx, placement.Request{Bundles: gpus(2, 1)}))(t)
	s.Stop("node-1")
	s.groupWhen(group, inState(client.GroupPending))
	equal(t, s.freeGPUs(), "1")
	s.Restart("node-1")
	check(t, group.Wait(s.ctx))
}

func TestGangRestartsAfterANodeDiesWithoutABudget(t *testing.T) {
	s := start(t, nodes(3, 1))
	j := s.submit(job.Role{Name: "gang", Workers: 2, Resources: placement.Resources{"GPU": 1}, Command: shell(`echo $$; exec sleep 600`)})
	pids := s.firstLines(j, 2)
	s.Kill("node-0")
	info := s.jobWhen(j, func(info client.JobInfo) bool { return ready(2)(info) && info.Workers[0].Generation == 2 })
	equal(t, fmt.Sprint(info.Workers[0].Node, info.Workers[1].Node, info.Workers[0].Restarts), "node-2node-10")
	wantGone(t, pids...)
}

func TestJobRunsOnWithItsMinimumOfInstances(t *testing.T) {
	config := nodes(2, 1)
	config.Repair = time.Millisecond
	s := start(t, config)
	j := s.submit(job.Role{Name: "serve", Workers: 2, InstanceSize: 1, MinInstances: 1, Resources: placement.Resources{"GPU": 1}, Command: []string{"sleep", "600"}})
	equal(t, s.jobWhen(j, ready(2)).Degraded, "false")
	s.Kill("node-1")
	short := s.jobWhen(j, ready(1))
	equal(t, fmt.Sprint(short.State, " ", short.Degraded, strings.Contains(short.Reason, "GPU")), "RUNNING true true")
	s.Restart("node-1")
	workers := s.jobWhen(j, func(info client.JobInfo) bool { return ready(2)(info) && !info.Degraded }).Workers
	equal(t, fmt.Sprint(workers[0].Generation, workers[1].Generation), "1 2")
}

func TestJobIsDegradedByAnInstanceThatHasFailedForGood(t *testing.T) {
	s := start(t, nodes(1, 0))
	j := s.submit(job.Role{Name: "serve", Workers: 2, InstanceSize: 1, MinInstances: 1, Command: shell(`[ $MUSTER_INSTANCE = 0 ] && exec sleep 600`)})
	equal(t, s.jobWhen(j, func(info client.JobInfo) bool { return info.Degraded }).State, "RUNNING")
	check(t, j.Stop(s.ctx))
	equal(t, must(j.Info(s.ctx))(t).Degraded, "false")
}

func TestKilledHeadLosesNothingAndStopsNothing(t *testing.T) {
	s := start(t, nodes(2, 2))
	_, probes := s.spawn(2)
	running := s.submit(job.Role{Name: "main", Resources: placement.Resources{"GPU": 1}, Command: shell(`echo $$; exec sleep 600`)})
	pid := s.firstLines(running, 1)
	s.jobWhen(running, ready(1))
	waiting := must(s.client.Create(s.ctx, placement.Request{Name: "waiting", Bundles: gpus(2, 1)}))(t)
	must(waiting.Info(s.ctx))(t)
	before := fmt.Sprintf("%+v", must(s.client.Groups(s.ctx, client.GroupFilter{}))(t))

	for round := range 2 {
		s.Kill("head-0")
		equal(t, must(client.CallAll[int](s.ctx, probes, Append(round)))(t), fmt.Sprint([]int{round + 1, round + 1}))
		brief, cancel := context.WithTimeout(s.ctx, 300*time.Millisecond)
		wantError(t, errorOf(s.client.Nodes(brief)), client.ErrUnreachable)
		cancel()
		s.Restart("head-0")
		must(waiting.Info(s.ctx))(t)
		equal(t, fmt.Sprintf("%+v", must(s.client.Groups(s.ctx, client.GroupFilter{}))(t)), before)
		check(t, must(s.client.Reserve(s.ctx, placement.Request{Bundles: cpus(1)}))(t).Release(s.ctx))
	}
	equal(t, must(running.Info(s.ctx))(t).Workers[0].Generation, "1")
	check(t, running.Stop(s.ctx))
	wantGone(t, pid...)
	check(t, waiting.Wait(s.ctx))
}

func TestJobThatEndsWhileTheHeadIsAwayIsReportedAfterwards(t *testing.T) {
	s := start(t, nodes(1, 0))
	j := s.submit(job.Role{Name: "main", Command: shell(`echo $$; exec sleep 600`)})
	pid := s.firstLines(j, 1)[0]
	s.Kill("head-0")
	terminate(t, pid)
	s.Restart("head-0")
	wantError(t, j.Wait(s.ctx), nil, "SIGTERM")
}

func TestThreeHeadsOutliveTheirLeader(t *testing.T) {
	s := start(t, clustertest.Config{Heads: 3, Nodes: clustertest.Nodes(2, 2)})
	group, probes := s.spawn(2)
	first := s.Leader()
	s.Kill(first)
	j := must(s.client.Submit(s.ctx, job.Spec{WorkingDir: t.TempDir(), Roles: []job.Role{{Name: "main", Command: shell("echo ran")}}}))(t)
	equal(t, s.output(j), "[main 0] ran")

	s.Restart(first)
	s.Partition(s.Leader())
	must(s.client.Reserve(s.ctx, placement.Request{Name: "after", Bundles: gpus(2, 1)}))(t)
	s.Heal()
	equal(t, must(group.Info(s.ctx))(t).State, "CREATED")
	equal(t, must(client.CallAll[Identity](s.ctx, probes, Who{}))(t)[0].Generation, "1")
	equal(t, len(must(s.client.Groups(s.ctx, client.GroupFilter{}))(t)), "2")

	// A client that knows of one follower finds the leader.
	for _, address := range strings.Split(strings.TrimPrefix(s.Env()[0], "MUSTER_ADDRESS="), ",") {
		equal(t, len(must(s.Client(client.WithAddress(address)).Nodes(s.ctx))(t)), "2")
	}
}

func TestLostInstancesTakeWhatRoomThereIs(t *testing.T) {
	s := start(t, nodes(2, 3))
	j := s.submit(job.Role{Name: "serve", Workers: 6, InstanceSize: 1, MinInstances: 4, Resources: placement.Resources{"GPU": 1}, Command: []string{"sleep", "600"}})
	s.jobWhen(j, ready(6))
	s.AddNodes(clustertest.Node{Name: "spare", Resources: placement.Resources{"GPU": 2}})
	s.Kill("node-1")
	info := s.jobWhen(j, func(info client.JobInfo) bool { return ready(5)(info) && info.Workers[4].Node == "spare" })
	equal(t, fmt.Sprint(info.Workers[0].Generation, " ", info.Workers[5].State), "1 LOST")
	s.Restart("node-1")
	s.jobWhen(j, ready(6))
}

func TestRoleThatHasFinishedIsNotPlacedAgain(t *testing.T) {
	s := start(t, clustertest.Config{Nodes: []clustertest.Node{{Name: "rare", Resources: placement.Resources{"GPU": 1, "nvme": 1}}}})
	j := s.submit(
		job.Role{Name: "prepare", Resources: placement.Resources{"nvme": 1}, Command: []string{"true"}},
		job.Role{Name: "train", Resources: placement.Resources{"GPU": 1}, Command: []string{"sleep", "600"}},
	)
	s.jobWhen(j, func(info client.JobInfo) bool { return ready(1)(info) && info.Workers[0].State == client.WorkerExited })
	s.AddNodes(clustertest.Nodes(1, 1)...)
	s.Kill("rare")
	s.jobWhen(j, func(info client.JobInfo) bool {
		return ready(1)(info) && info.Workers[1].Node == "node-0" && info.Reason == ""
	})
}

func TestNewClientOutwaitsASilentLeader(t *testing.T) {
	s := start(t, clustertest.Config{Heads: 3})
	s.Partition(s.Leader())
	check(t, must(client.Dial(s.ctx, client.WithNotices(nil)))(t).Close())
	s.Heal()
}

func TestDetachedRequestThatCannotBeWithdrawnSaysHowTo(t *testing.T) {
	s := start(t, nodes(1, 1))
	waits := make(chan struct{}, 10)
	c := s.Client(client.WithNotices(func(string) { waits <- struct{}{} }))
	ctx, giveUp := context.WithCancel(s.ctx)
	defer giveUp()
	result := make(chan error)
	go func() { result <- errorOf(c.Reserve(ctx, placement.Request{Bundles: gpus(1, 8)}, client.Detached())) }()
	s.receive(waits)
	s.Kill("head-0")
	giveUp()
	wantError(t, <-result, client.ErrNotPlaced, "could not be withdrawn", "muster group remove ")
}

func TestWaitingOnASilentActorOrAnUnreadyWorkerSaysSo(t *testing.T) {
	s, gate := start(t, nodes(1, 1)), newGate(t)
	for says, wait := range map[string]func(context.Context, *client.Client) error{
		"server rank 0 on node node-0 waits until these ports accept connections: http": func(ctx context.Context, c *client.Client) error {
			spec := job.Spec{Roles: []job.Role{{Name: "server", Ports: []string{"http"}, Command: []string{"sleep", "600"}}}}
			return must(c.Submit(ctx, spec))(t).Wait(ctx)
		},
		"probe rank 0 on node node-0 has fallen silent": func(ctx context.Context, c *client.Client) error {
			group := must(c.Reserve(ctx, placement.Request{Bundles: cpus(1)}, client.Detached()))(t)
			call := client.Start[struct{}](ctx, must(group.Spawn(ctx, "probe"))(t)[0], Block{gate.name})
			s.receive(gate.entered)
			s.Partition(clustertest.Clients)
			defer s.Heal()
			return errorOf(call.Wait(ctx))
		},
	} {
		ctx, heard := context.WithCancel(s.ctx)
		wantError(t, wait(ctx, s.Client(client.WithNotices(func(text string) {
			if strings.HasPrefix(text, says) {
				heard()
			}
		}))), context.Canceled)
		heard()
	}
}

func TestReturningNodeDoesNotSplitWhatMustStayTogether(t *testing.T) {
	for name, spec := range map[string]job.Spec{
		"strategy": {Strategy: placement.StrictPack},
		"topology": {Topology: []placement.Domain{{Level: placement.NodeLevel}}},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, nodes(1, 2))
			spec.Roles = []job.Role{{Name: "serve", Workers: 2, InstanceSize: 1, MinInstances: 1, Resources: placement.Resources{"GPU": 1}, Command: []string{"sleep", "600"}}}
			j := must(s.client.Submit(s.ctx, spec))(t)
			s.jobWhen(j, ready(2))
			s.AddNodes(clustertest.Node{Name: "small", Resources: placement.Resources{"GPU": 1}})
			s.Partition("node-0")
			s.jobWhen(j, func(info client.JobInfo) bool { return info.Workers[0].Node == "small" })
			s.Heal()
			s.WaitFor("node-0", client.NodeAlive)
			equal(t, must(s.client.Groups(s.ctx, client.GroupFilter{}))(t)[0].Bundles[1], "bundle 1: not placed")
		})
	}
}
