package client_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/placement"
)

func processes(gpus int) clustertest.Config {
	return clustertest.Config{Nodes: clustertest.Nodes(1, gpus), Processes: true}
}

func TestEachActorIsAProcessThatSeesOnlyItsGPUs(t *testing.T) {
	s := start(t, processes(4))
	group := must(s.client.Reserve(s.ctx, placement.Request{Bundles: []placement.Resources{{"GPU": 1}, {"GPU": 2}, {"CPU": 1}}}))(t)
	probes := must(group.Spawn(s.ctx, "probe", client.WithEnv("MODE", "eval")))(t)
	env := must(client.CallAll[string](s.ctx, probes, Getenv{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MODE", "CUDA_DEVICE_ORDER", "CUDA_VISIBLE_DEVICES"}))(t)
	equal(t, env, "[0 3 0 1 eval PCI_BUS_ID 0 1 3 0 1 eval PCI_BUS_ID 1,2 2 3 0 1 eval PCI_BUS_ID ]")

	pids := []int{os.Getpid()}
	for _, who := range must(client.CallAll[Identity](s.ctx, probes, Who{}))(t) {
		if slices.Contains(pids, who.Pid) {
			t.Errorf("rank %d shares the process %d", who.Rank, who.Pid)
		}
		pids = append(pids, who.Pid)
	}
	must(client.Call[int](s.ctx, probes[1], Print("hello")))(t)
	for line, err := range group.FollowLogs(s.ctx) {
		check(t, err)
		equal(t, line, "[probe 1] hello")
		break
	}

	check(t, probes.Stop(s.ctx))
	for _, pid := range pids[1:] {
		if syscall.Kill(pid, 0) == nil {
			t.Errorf("process %d has outlived its actor", pid)
		}
	}
}

func TestKilledActorIsReportedWithItsCauseAndTakesItsGroupsAlong(t *testing.T) {
	s := start(t, processes(1))
	_, probes := s.spawn(1, client.WithMaxRestarts(1))
	must(client.Call[struct{}](s.ctx, probes[0], Reserve("child")))(t)
	child := must(s.client.Group(s.ctx, "child"))(t)

	_, err := client.Call[struct{}](s.ctx, probes[0], Die{})
	wantError(t, err, client.ErrActorLost, "probe rank 0 on node node-0", "SIGKILL", "illegal memory access")
	equal(t, must(client.Call[Identity](s.ctx, probes[0], Who{}))(t).Generation, "2")
	equal(t, s.groupWhen(child, inState(client.GroupRemoved)).Reason, "the worker that created it ended")
}

func TestALauncherStartsActorsInTheFolderOfTheirSpawn(t *testing.T) {
	s := start(t, processes(1))
	group, dir := must(s.client.Reserve(s.ctx, placement.Request{Bundles: cpus(1)}))(t), t.TempDir()
	for _, text := range []string{"first", "second"} {
		check(t, os.WriteFile(filepath.Join(dir, "note"), []byte(text), 0o600))
		probes := must(group.Spawn(s.ctx, "probe", client.WithWorkingDir(dir), client.WithLauncher("sh", "-c", `NOTE=$(cat note) exec "$0"`)))(t)
		equal(t, must(client.Call[string](s.ctx, probes[0], Getenv{"NOTE"}))(t), text)
	}

	_, err := group.Spawn(s.ctx, "probe", client.WithMaxRestarts(1000), client.WithLauncher("sh", "-c", "no-such-profiler"))
	wantError(t, err, client.ErrActorLost, "no-such-profiler")
	if failure, _ := errors.AsType[*client.Failure](err); failure == nil || failure.ExitCode != 127 {
		t.Errorf("the failure is %v", failure)
	}
}

func TestATailHasTheLinesFromItsStartToItsFinish(t *testing.T) {
	s := start(t, processes(1))
	group, probes := s.spawn(1)
	say := func(text Print) {
		must(client.Call[int](s.ctx, probes[0], text))(t)
		for line, err := range group.FollowLogs(s.ctx) {
			if check(t, err); line.Text == string(text) {
				return
			}
		}
	}
	say("before")
	tail := must(group.Tail(s.ctx))(t)
	say("one")
	var lines []string
	for line, err := range tail.Lines(s.ctx) {
		check(t, err)
		if lines = append(lines, line.Text); line.Text == "one" {
			say("two")
			tail.Finish()
		}
	}
	equal(t, lines, "[one two]")
}
