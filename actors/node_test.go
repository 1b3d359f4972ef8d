package actors

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
)

func TestGPUIsNotReusedBeforeItsLastUserIsGone(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		leader := r.follow("ours", 1)
		leader.order("old", 0, wholeGPU, toRun(1))
		leader.order("new", 0, wholeGPU, toRun(1)) // It has overtaken the release.
		leader.order("beside", 1, wholeGPU, toRun(1))
		leader.release("old")
		r.wantWorkers("beside.1 old.1(stopping)")
		leader.wantReport("new", "waiting")

		r.exit("old.1")
		r.wantWorkers("beside.1 new.1")
		leader.wantReport("new", "held ready")
	})
}

func TestSharesOfAGPUAddUp(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		leader := r.follow("ours", 1)
		for _, group := range []string{"a", "b", "c", "d"} {
			leader.order(group, 0, wholeGPU/2, toRun(1))
		}
		r.wantWorkers("a.1 b.1")
		leader.release("a")
		r.exit("a.1")
		r.wantWorkers("b.1 c.1")
	})
}

func TestWorkerStartsOnceAndAfterItsPredecessor(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		leader := r.follow("ours", 1)
		leader.order("g", 0, wholeGPU, toRun(1))
		leader.order("g", 0, wholeGPU, toRun(2))
		r.wantWorkers("g.1(stopping)")
		r.exit("g.1")
		r.wantWorkers("g.2")
		r.exit("g.2")
		leader.order("g", 0, wholeGPU, toRun(2))
		r.wantWorkers("")
		leader.wantReport("g", "held exited(3)")
	})
}

func TestStopIsAlwaysAnsweredWithAnExit(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		leader := r.follow("ours", 1)
		delayed := toRun(1)
		delayed.DelayMs = uint32(time.Minute.Milliseconds())
		leader.order("running", 0, wholeGPU, toRun(1))
		leader.order("delayed", 1, wholeGPU, delayed)
		for gpu, group := range []string{"running", "delayed", "unheard"} {
			leader.order(group, uint32(gpu), wholeGPU, toStop(1))
		}
		r.wantWorkers("running.1(stopping)")
		leader.wantReport("delayed", "held exited(1)")
		leader.wantReport("unheard", "held exited(1)")
		leader.wantReport("running", "held ready")
		r.exit("running.1")
		leader.wantReport("running", "held exited(3)")
	})
}

func TestForeignAndOlderLeadersKillNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		first := r.follow("ours", 5)
		first.order("g", 0, wholeGPU, toRun(1))
		first.link.Close()
		if err := first.end(); !errors.Is(err, link.ErrBroken) {
			t.Fatalf("Follow: %v", err)
		}
		for refusal, fence := range map[string]*pb.Fence{"cluster theirs": {Cluster: "theirs", Term: 9}, "term 4": {Cluster: "ours", Term: 4}} {
			for _, attempt := range []func(*fakeLeader){
				func(l *fakeLeader) { l.say(&pb.Welcome{Fence: l.fence, Release: []*pb.BundleId{bundleOf("g")}}) },
				func(l *fakeLeader) { l.release("g") },
				func(l *fakeLeader) { l.order("g", 0, wholeGPU, toStop(1)) },
			} {
				leader := r.follow(fence.Cluster, fence.Term)
				attempt(leader)
				r.wantWorkers("g.1")
				if err := leader.end(); !strings.Contains(err.Error(), refusal) {
					t.Errorf("Follow: %v, want %q", err, refusal)
				}
			}
		}
	})
}

func TestLateOrdersKillNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		former := r.follow("ours", 1)
		former.order("g", 0, wholeGPU, toRun(2))
		former.fence.Index--
		former.order("g", 0, wholeGPU, toRun(1))
		former.say(&pb.BundleRelease{Fence: former.fence, Id: &pb.BundleId{Group: "g"}}) // Of an earlier place on this node.
		r.wantWorkers("g.2")

		former.system.StopActor(former.pid)
		if err := former.end(); !errors.Is(err, contract.ErrNotLeader) {
			t.Fatalf("Follow: %v", err)
		}
		r.follow("ours", 2) // It has given no order yet, so only the link tells the two apart.
		former.release("g")
		r.wantWorkers("g.2")
	})
}

func TestNextLeaderAdoptsOrReleasesWhatRan(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		former := r.follow("ours", 1)
		for gpu, group := range []string{"kept", "moved", "done"} {
			former.order(group, uint32(gpu), wholeGPU, toRun(1))
		}
		former.link.Close()
		synctest.Wait()
		r.exit("done.1")

		leader := r.follow("ours", 2)
		if m := leader.register; len(m.GetBundles()) != 3 || m.Fence.GetTerm() != 1 || m.Node.Name != "a" {
			t.Fatalf("it registered with %v", m)
		}
		leader.say(&pb.Welcome{Fence: leader.fence, Release: []*pb.BundleId{bundleOf("moved")}})
		leader.order("kept", 0, wholeGPU, toRun(1))
		leader.order("done", 2, wholeGPU, toRun(1))
		r.wantWorkers("kept.1 moved.1(stopping)")
		leader.wantReport("kept", "held ready")
		leader.wantReport("done", "held exited(3)")
	})
}

func TestEmptyNodeMayJoinAnotherCluster(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		former := r.follow("ours", 5)
		former.order("g", 0, wholeGPU)
		former.release("g")
		former.link.Close()
		synctest.Wait()
		r.follow("theirs", 1).order("h", 0, wholeGPU, toRun(1))
		r.wantWorkers("h.1")
	})
}

func TestOnlyAFinalRefusalTurnsANodeAway(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, final := range []bool{false, true} {
			leader := r.follow("ours", 1)
			leader.say(&pb.Refusal{Reason: "the name is taken", Final: final})
			if err := leader.end(); errors.Is(err, contract.ErrTurnedAway) != final || !strings.Contains(err.Error(), "the name is taken") {
				t.Errorf("Follow: %v", err)
			}
		}
	})
}

func TestNodeLeavesOnlyWhenItsWorkersAreGone(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		leader := r.follow("ours", 1)
		leader.order("g", 0, wholeGPU, toRun(1))
		vacated := make(chan struct{}, 1)
		go func() {
			r.node.Vacate()
			vacated <- struct{}{}
		}()
		synctest.Wait()
		leader.order("late", 1, wholeGPU, toRun(1))
		r.wantWorkers("g.1(stopping)")
		if len(vacated) > 0 || leader.leave != nil {
			t.Error("it left while a worker ran")
		}

		r.exit("g.1")
		if len(vacated) == 0 || leader.leave.GetGeneration() != 7 {
			t.Errorf("its last word was %v", leader.leave)
		}
		leader.wantReport("g", "held ready") // The exit is not the worker's fault, and must spend no budget.
	})
}

func TestEachLeaderLearnsOfEveryFault(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		wantFaults := func(l *fakeLeader, want string) {
			t.Helper()
			synctest.Wait()
			var got []string
			for _, m := range l.faults {
				got = append(got, fmt.Sprint(m.Name, m.Generation, m.Gpus))
			}
			if got := strings.Join(got, "; "); got != want {
				t.Errorf("the leader was told %q, want %q", got, want)
			}
		}
		first := r.follow("ours", 1)
		first.say(&pb.Welcome{Fence: first.fence})
		r.node.FailGPU(2, "hot")
		r.node.FailGPU(2, "hot again")
		r.node.FailGPU(9, "not ours")
		wantFaults(first, "a7 map[2:hot]")
		first.link.Close()
		synctest.Wait()
		r.node.FailGPU(0, "lost")

		next := r.follow("ours", 2)
		if gpus := next.register.Node.Gpus; gpus[0].Fault != "lost" || gpus[1].Fault != "" || gpus[2].Fault != "hot" {
			t.Errorf("it registered with %v", gpus)
		}
		next.say(&pb.Welcome{Fence: next.fence})
		wantFaults(next, "a7 map[0:lost 2:hot]")
	})
}

func TestNothingStartsOnAFaultyGPU(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		leader := r.follow("ours", 1)
		r.node.FailGPU(0, "lost")
		leader.order("crossed", 0, wholeGPU, toRun(1))
		leader.orderNPU("npu", 0)
		r.wantWorkers("npu.1")
		leader.wantReport("crossed", "waiting")
	})
}

func TestEachKindOfAcceleratorHasItsOwnIndices(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		leader := r.follow("ours", 1)
		leader.order("gpu", 0, wholeGPU, toRun(1))
		leader.orderNPU("old", 0)
		leader.orderNPU("new", 0)
		r.wantWorkers("gpu.1 old.1")
		leader.release("old")
		r.exit("old.1")
		r.wantWorkers("gpu.1 new.1")
	})
}

func (l *fakeLeader) orderNPU(group string, index uint32) {
	worker := toRun(1)
	worker.Id.Group = group
	l.say(&pb.BundleOrder{Fence: l.fence, Id: bundleOf(group), Accelerator: "NPU", Gpus: []uint32{index}, GpuShare: wholeGPU, Workers: []*pb.WorkerOrder{worker}})
}
