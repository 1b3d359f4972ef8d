package client_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

func shell(script string) []string { return []string{"sh", "-c", script} }

func (s setting) submit(roles ...job.Role) *client.Job {
	s.t.Helper()
	return must(s.client.Submit(s.ctx, job.Spec{Roles: roles}))(s.t)
}

// output waits for a job's end, and returns its lines, sorted.
func (s setting) output(j *client.Job) string {
	s.t.Helper()
	var lines []string
	for line, err := range j.FollowLogs(s.ctx) {
		check(s.t, err)
		lines = append(lines, line.String())
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// firstLines waits for n lines of a job, and returns their texts.
func (s setting) firstLines(j *client.Job, n int) (texts []string) {
	s.t.Helper()
	for line, err := range j.FollowLogs(s.ctx) {
		check(s.t, err)
		if texts = append(texts, line.Text); len(texts) == n {
			return texts
		}
	}
	s.t.Fatalf("the job ended after %q", texts)
	return nil
}

// jobWhen returns the first state of a job that is wanted.
func (s setting) jobWhen(j *client.Job, wanted func(client.JobInfo) bool) (info client.JobInfo) {
	s.t.Helper()
	for latest, err := range j.Watch(s.ctx) {
		if err != nil {
			break
		} else if info = latest; wanted(info) {
			return info
		}
	}
	s.t.Fatalf("the job never got there; it was last %+v", info)
	return info
}

func ready(n int) func(client.JobInfo) bool {
	return func(info client.JobInfo) bool { return len(info.Endpoints()) == n }
}

func wantGone(t *testing.T, pids ...string) {
	t.Helper()
	for _, pid := range pids {
		if syscall.Kill(must(strconv.Atoi(pid))(t), 0) == nil {
			t.Errorf("process %s is still there", pid)
		}
	}
}

func TestCommandsGetTorchrunsRanksAndDevices(t *testing.T) {
	s := start(t, nodes(2, 3))
	must(s.client.Reserve(s.ctx, placement.Request{Bundles: gpus(1, 1)}))(t)
	show := shell(`echo $MUSTER_NODE $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $CUDA_VISIBLE_DEVICES $MODE`)
	j := s.submit(
		job.Role{Name: "trainer", Workers: 4, Resources: placement.Resources{"GPU": 1}, Command: show, Env: map[string]string{"MODE": "train"}},
		job.Role{Name: "rollout", ColocateWith: "trainer", InstanceSize: 2, Command: show},
		job.Role{Name: "solo", Workers: 2, ColocateWith: "trainer", VisibleDevices: job.OwnDevices, Command: show},
	)
	equal(t, s.output(j), `[rollout/0 0] node-0 0/2 0/2 1,2
[rollout/0 1] node-0 1/2 1/2 1,2
[rollout/1 0] node-1 0/2 0/2 0,1
[rollout/1 1] node-1 1/2 1/2 0,1
[solo 0] node-0 0/2 0/1 1
[solo 1] node-0 1/2 0/1 2
[trainer 0] node-0 0/4 0/2 1,2 train
[trainer 1] node-0 1/4 1/2 1,2 train
[trainer 2] node-1 2/4 0/2 0,1 train
[trainer 3] node-1 3/4 1/2 0,1 train`)
	check(t, j.Wait(s.ctx))
	equal(t, s.freeGPUs(), "5")
}

func TestFailedRankStopsItsGangWhichRestartsWithinItsBudget(t *testing.T) {
	s := start(t, nodes(1, 0))
	j := s.submit(job.Role{Name: "gang", Workers: 2, MaxRestarts: 1, Command: shell(
		`if [ $RANK = 0 ]; then sleep 600; fi; echo "attempt $MUSTER_GENERATION" >&2; exit 7`)})
	equal(t, s.output(j), "[gang 1] attempt 1\n[gang 1] attempt 2")
	err := j.Wait(s.ctx)
	wantError(t, err, nil, "gang rank 1 on node node-0: exit code 7")
	if failure, _ := errors.AsType[*client.Failure](err); failure == nil || failure.ExitCode != 7 || failure.Tail != "attempt 2" {
		t.Errorf("got %#v", failure)
	}
	equal(t, must(s.client.Jobs(s.ctx, client.JobFilter{}))(t)[0].State, "FAILED")
}

func TestCommandThatCannotStartFailsItsJobAtOnce(t *testing.T) {
	s := start(t, nodes(1, 1))
	j := s.submit(job.Role{Name: "main", MaxRestarts: 1000, Resources: placement.Resources{"GPU": 1}, Command: []string{"no-such-program"}})
	wantError(t, j.Wait(s.ctx), nil, "no-such-program", "node-0")
	equal(t, s.freeGPUs(), "1")
}

func TestJobThatIsTooLargeToSendIsRefusedByItsLimit(t *testing.T) {
	s := start(t, nodes(1, 1))
	role := job.Role{Name: "main", Command: []string{"true"}, Env: map[string]string{"BULK": strings.Repeat("x", 64<<20)}}
	wantError(t, errorOf(s.client.Submit(s.ctx, job.Spec{Roles: []job.Role{role}})), client.ErrLimit, "environments", "the limit is 64 MiB")
}

func TestStoppedJobLeavesNoGrandchild(t *testing.T) {
	s := start(t, nodes(1, 1))
	spec := job.Spec{Name: "stubborn", Roles: []job.Role{{Name: "main", Command: shell(
		`trap '' TERM; setsid sh -c 'echo $$; exec sleep 600' & echo $$; wait`)}}}
	j := must(s.client.Submit(s.ctx, spec))(t)
	pids := s.firstLines(j, 2)
	wantError(t, errorOf(s.client.Submit(s.ctx, spec)), client.ErrExists, "muster job stop stubborn")
	wantError(t, must(s.client.Group(s.ctx, "stubborn"))(t).Release(s.ctx), nil, "muster job stop stubborn")

	check(t, must(s.client.Job(s.ctx, "stubborn"))(t).Stop(s.ctx))
	wantGone(t, pids...)
	wantError(t, j.Wait(s.ctx), client.ErrStopped)
}

func TestAttachedJobEndsWithItsClient(t *testing.T) {
	s := start(t, nodes(1, 0))
	spec := job.Spec{Roles: []job.Role{{Name: "main", Command: []string{"sleep", "600"}}}}
	submitter := s.Client()
	attached, detached := must(submitter.Submit(s.ctx, spec, client.Attached()))(t), must(submitter.Submit(s.ctx, spec))(t)
	check(t, submitter.Close())
	wantError(t, must(s.client.Job(s.ctx, attached.ID()))(t).Wait(s.ctx), client.ErrStopped, "client")
	s.jobWhen(must(s.client.Job(s.ctx, detached.ID()))(t), ready(1))
}

func TestRoleStartsAfterAServiceIsReadyWhichEndsWithIt(t *testing.T) {
	s := start(t, nodes(1, 0))
	done := filepath.Join(t.TempDir(), "done")
	j := s.submit(
		job.Role{Name: "server", Service: true, Ports: []string{"http"}, ReadyPath: "/health", Command: shell(`echo $MUSTER_PORT_HTTP; sleep 600`)},
		job.Role{Name: "user", After: []string{"server"}, Command: shell(`while [ ! -e ` + done + ` ]; do sleep 0.02; done`)},
	)
	// The test answers on the worker's port in its place, and so decides when it is ready.
	port, statuses := s.firstLines(j, 1)[0], make(chan int)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		equal(t, r.URL.Path, "/health")
		w.WriteHeader(<-statuses)
	})}
	go server.Serve(must(net.Listen("tcp", "127.0.0.1:"+port))(t)) //nolint:errcheck // It ends by Close.
	defer server.Close()
	statuses <- http.StatusServiceUnavailable
	statuses <- http.StatusServiceUnavailable
	workers := must(j.Info(s.ctx))(t).Workers
	equal(t, fmt.Sprint(workers[0].State, ": ", workers[0].Reason), "STARTING: waits until /health answers 200")
	equal(t, fmt.Sprint(workers[1].State, ": ", workers[1].Reason), "WAITING: waits until these roles are ready: server")

	statuses <- http.StatusOK
	endpoint := s.jobWhen(j, ready(2)).Endpoints()[0]
	equal(t, fmt.Sprint(endpoint.Address, endpoint.Ports), "127.0.0.1map[http:"+port+"]")
	check(t, os.WriteFile(done, nil, 0o600))
	check(t, j.Wait(s.ctx))
}

func TestFolderAndBinaryAreShipped(t *testing.T) {
	s, dir := start(t, nodes(1, 0)), t.TempDir()
	for name, text := range map[string]string{
		"data.txt": "shipped\n", "secret.key": "", "run.log": "", ".gitignore": "*.log\n", "main": "#!/bin/sh\necho \"$1\" $(ls) $(cat data.txt)\n",
	} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	spec := job.Spec{WorkingDir: dir, Excludes: []string{"*.key"}, Roles: []job.Role{
		{Name: "main", Binary: filepath.Join(dir, "main"), Args: []string{"two words"}},
	}}
	j := must(s.client.Submit(s.ctx, spec))(t)
	check(t, os.Remove(filepath.Join(dir, "data.txt")))
	equal(t, s.output(j), "[main 0] two words data.txt main shipped")

	sparse := must(os.Create(filepath.Join(dir, "checkpoint.bin")))(t)
	must(sparse.Seek(3<<30, io.SeekStart))(t)
	must(sparse.WriteString("end"))(t)
	check(t, sparse.Close())
	wantError(t, errorOf(s.client.Submit(s.ctx, spec)), placement.ErrInvalid, "checkpoint.bin", "2 GiB")
	equal(t, len(must(s.client.Jobs(s.ctx, client.JobFilter{}))(t)), "1")
}

func TestLogKeepsEveryLineInOrder(t *testing.T) {
	s := start(t, nodes(2, 0))
	j := must(s.client.Submit(s.ctx, job.Spec{Strategy: placement.StrictSpread, Roles: []job.Role{
		{Name: "main", Workers: 2, Command: shell(`seq 29999; printf 30000`)},
	}}))(t)
	count := func(follow bool) (last [2]int) {
		lines := j.Logs
		if follow {
			lines = j.FollowLogs
		}
		for line, err := range lines(s.ctx) {
			check(t, err)
			if last[line.Rank]++; line.Text != strconv.Itoa(last[line.Rank]) {
				t.Fatalf("line %d is %v", last[line.Rank], line)
			}
		}
		return last
	}
	equal(t, count(true), "[30000 30000]")
	s.Restart("node-0")
	equal(t, count(false), "[30000 30000]")

	s.Stop("node-1")
	s.WaitFor("node-1", client.NodeDead)
	var notice string
	j = must(s.Client(client.WithNotices(func(text string) { notice = text })).Job(s.ctx, j.ID()))(t)
	equal(t, count(false), "[30000 0]")
	equal(t, notice, "lines from node node-1 may be missing: it is dead")
}

func terminate(t *testing.T, pid string) {
	t.Helper()
	check(t, syscall.Kill(must(strconv.Atoi(pid))(t), syscall.SIGTERM))
}

func TestLogIsKeptWhileItsJobRunsAndMissedWhenItIsPruned(t *testing.T) {
	s := start(t, nodes(2, 0))
	running := must(s.client.Submit(s.ctx, job.Spec{Strategy: placement.StrictSpread, Roles: []job.Role{
		{Name: "prepare", Command: shell("echo prepared")}, {Name: "train", Resources: placement.Resources{"CPU": 64}, Command: []string{"sleep", "600"}},
	}}))(t)
	s.jobWhen(running, func(info client.JobInfo) bool { return info.Workers[0].State == client.WorkerExited })
	ended := s.submit(job.Role{Name: "main", Command: shell("echo old")})
	check(t, ended.Wait(s.ctx))
	var later []*client.Job
	for range 150 { // They cannot start, which is quick, but each gets a workspace.
		later = append(later, s.submit(job.Role{Name: "main", Resources: placement.Resources{"CPU": 16}, Command: []string{"no-such-program"}}))
	}
	for _, j := range later {
		wantError(t, j.Wait(s.ctx), nil, "no-such-program")
	}

	var notice string
	c := s.Client(client.WithNotices(func(text string) { notice = text }))
	for id, want := range map[string]string{running.ID(): "prepared", ended.ID(): ""} {
		var got string
		for line, err := range must(c.Job(s.ctx, id))(t).Logs(s.ctx) {
			check(t, err)
			got += line.Text
		}
		equal(t, got, want)
	}
	wantError(t, errors.New(notice), nil, "no longer has this one")
}
