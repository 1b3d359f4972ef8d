package worker_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl"
	"github.com/muster/muster/worker"
)

func tryJoining(ctx context.Context, workers []*worker.Worker, opts ...worker.GroupOption) ([]transport.Group, []error) {
	groups, errs := make([]transport.Group, len(workers)), make([]error, len(workers))
	var all sync.WaitGroup
	for i, w := range workers {
		all.Go(func() { groups[i], errs[i] = w.JoinGroup(ctx, "g", opts...) })
	}
	all.Wait()
	return groups, errs
}

// joinAll also checks that the workers have their places in the list as their ranks.
func joinAll(t *testing.T, workers []*worker.Worker, opts ...worker.GroupOption) []transport.Group {
	t.Helper()
	groups, errs := tryJoining(t.Context(), workers, opts...)
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	var all sync.WaitGroup
	for i, g := range groups {
		all.Go(func() {
			whole := make([]byte, len(groups))
			err := g.AllGather(t.Context(), transport.Partition{
				Whole: transport.HostTensor(transport.U8, whole),
				Part:  transport.Tensor{Memory: transport.Memory{Host: []byte{byte(i + 1)}}, DType: transport.U8},
			})
			if err != nil || !bytes.Equal(whole, []byte{1, 2, 3, 4}[:len(groups)]) {
				t.Errorf("%v gathered %v (%v)", workers[i], whole, err)
			}
		})
	}
	all.Wait()
	return groups
}

func membersOf(workers ...*worker.Worker) worker.GroupOption {
	var peers []worker.Peer
	for _, w := range workers {
		peers = append(peers, w.Self())
	}
	return worker.WithMembers(peers...)
}

func TestAGroupFormsAgainAfterARestart(t *testing.T) {
	_, placed := start(t, clustertest.Config{})
	pool := spawn(t, placed, "pool", client.WithMaxRestarts(2))
	groups := joinAll(t, pool.workers)
	for rank := range 2 {
		lost, survivor := pool.workers[rank], groups[1-rank]
		pool.crash(t, rank)
		err := survivor.Barrier(t.Context())
		if blamed, ok := errors.AsType[*transport.RankError](err); !ok || blamed.Rank != rank || !errors.Is(err, transport.ErrPeerLost) {
			t.Errorf("got %v, want the loss of rank %d", err, rank)
		}
		wantSaid(t, err, lost.String())
		if !errors.Is(groups[rank].Err(), transport.ErrClosed) {
			t.Errorf("the group outlived its worker, with %v", groups[rank].Err())
		}
		survivor.Close()
		pool.workers[rank] = <-pool.born
		groups = joinAll(t, pool.workers)
	}
}

func TestMembersOfTwoRolesAndThenTheirSurvivorsFormAGroup(t *testing.T) {
	_, placed := start(t, clustertest.Config{})
	trainer, pool := spawn(t, placed, "trainer", client.InBundles(1)), spawn(t, placed, "pool")
	members := []*worker.Worker{pool.workers[1], trainer.workers[0], pool.workers[0]}
	groups := joinAll(t, members, membersOf(members...), worker.WithBackends("tcp"))
	if groups[0].Backend() != "tcp" {
		t.Errorf("the group is on %s", groups[0].Backend())
	}
	trainer.crash(t, 0)
	wantSaid(t, groups[2].Barrier(t.Context()), "rank 1 ("+trainer.workers[0].String()+")")

	survivors := []*worker.Worker{members[0], members[2]}
	if _, err := members[2].JoinGroup(t.Context(), "g", membersOf(members...)); !errors.Is(err, worker.ErrPeerEnded) {
		t.Errorf("with a member that has ended, got %v", err)
	}
	joinAll(t, survivors, membersOf(survivors...))
}

func TestJoinGroupSaysWhatIsWrong(t *testing.T) {
	_, placed := start(t, clustertest.Config{})
	pool := spawn(t, placed, "pool").workers
	w, stranger := pool[0], worker.Peer{Role: "nobody"}
	for text, opt := range map[string]worker.GroupOption{
		"not among the members":    worker.WithMembers(),
		"listed twice":             membersOf(w, w),
		"no such peer":             worker.WithMembers(w.Self(), stranger),
		`the back end "telepathy"`: worker.WithBackends("telepathy"),
	} {
		_, err := w.JoinGroup(t.Context(), "g", opt)
		wantSaid(t, err, text)
	}
	_, err := w.JoinGroup(t.Context(), "two words")
	wantSaid(t, err, "white space")

	for rank, w := range pool {
		want := "waiting for rank " + []string{"1", "0"}[rank] + " (" + pool[1-rank].Self().String() + ")"
		for patience := 20 * time.Millisecond; ; patience *= 2 { // The first may end before the worker has published.
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			_, err := w.JoinGroup(ctx, "g")
			if cancel(); !errors.Is(err, context.DeadlineExceeded) || patience > 15*time.Second {
				t.Fatalf("got %v, want it %s", err, want)
			} else if strings.Contains(err.Error(), want) {
				break
			}
		}
	}
}

func TestSimulatedGPUsNeverGetNCCL(t *testing.T) {
	cluster, _ := start(t, clustertest.Config{})
	placed, err := cluster.Client().Reserve(t.Context(), placement.Request{Bundles: placement.Repeat(2, placement.Resources{"GPU": 1})})
	if err != nil {
		t.Fatal(err)
	}
	pool := spawn(t, placed, "pool").workers
	if backend := joinAll(t, pool)[0].Backend(); !slices.Contains([]string{"shm", "tcp"}, backend) {
		t.Errorf("the group is on %s", backend)
	}

	// One member's wish holds for all.
	var other error
	var joining sync.WaitGroup
	joining.Go(func() { _, other = pool[0].JoinGroup(t.Context(), "g") })
	_, err = pool[1].JoinGroup(t.Context(), "g", worker.WithBackends("nccl"))
	joining.Wait()
	for _, err := range []error{err, other} {
		if wantSaid(t, err, "rank 1 asks for nccl: "+pool[0].Self().String()+" has a simulated GPU"); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%v does not match ErrUnsupported", err)
		}
	}
}

// claimingGPUs returns two workers that take their simulated GPUs for real ones, and what reads their log.
func claimingGPUs(t *testing.T, uuids ...string) (pool []*worker.Worker, log func() string) {
	t.Setenv("LOCAL_RANK", "0")
	placed, err := clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(1, 2)}).Client().
		Reserve(t.Context(), placement.Request{Bundles: placement.Repeat(2, placement.Resources{"GPU": 1})})
	if err != nil {
		t.Fatal(err)
	}
	pool = spawn(t, placed, "pool").workers
	for i, w := range pool {
		w.ClaimRealGPU(uuids[i])
	}
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	stderr := os.Stderr
	os.Stderr = file
	t.Cleanup(func() {
		os.Stderr = stderr
		file.Close()
	})
	return pool, func() string {
		text, _ := os.ReadFile(file.Name()) // The caller fails on what is missing.
		return string(text)
	}
}

func TestNCCLThatIsPassedOverIsLoggedAndNCCLThatIsAskedForIsAnError(t *testing.T) {
	pool, log := claimingGPUs(t, "GPU-a", "GPU-b")
	absent := worker.WithNCCL(nccl.Options{Library: filepath.Join(t.TempDir(), "libnccl.so.2")})
	passedOver := func(reason string, want error, opts ...worker.GroupOption) {
		t.Helper()
		if backend := joinAll(t, pool, opts...)[1].Backend(); backend == "nccl" || !strings.Contains(log(), reason) {
			t.Errorf("the group is on %s, and the log does not say %q:\n%s", backend, reason, log())
		}
		_, errs := tryJoining(t.Context(), pool, append(opts, worker.WithBackends("nccl"))...)
		for _, err := range errs {
			if wantSaid(t, err, reason); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
	}
	passedOver("NCCL", errors.ErrUnsupported, absent)
	passedOver("wants its links encrypted", errors.ErrUnsupported, worker.Encrypted())
	pool[1].ClaimRealGPU("GPU-a")
	passedOver("ranks share a GPU", nccl.ErrSharedGPU)
}
