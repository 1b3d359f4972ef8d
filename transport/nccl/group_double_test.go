//go:build nccl && double

package nccl_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/internal/testkit/nccltest"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/nccl"
)

// pair returns both ranks of a torch group, on GPUs 0 and 1 of this process. Nothing checks their calls.
func pair(t *testing.T) (a, b transport.Group) {
	t.Helper()
	client := dial(t, listen(t))
	join := func(rank int) transport.Group {
		group, err := nccl.JoinTorch(t.Context(), client, nccl.Foreign{Rank: rank, Size: 2}, nccl.Options{GPU: new(rank)})
		must(t, err)
		t.Cleanup(func() { group.Close() })
		return group
	}
	a, b = join(0), join(1)
	together(t, a, b)
	return a, b
}

func together(t *testing.T, a, b transport.Group) {
	t.Helper()
	other := start(func() error { return b.Barrier(t.Context()) })
	must(t, a.Barrier(t.Context()))
	must(t, <-other)
}

func start(call func() error) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- call() }()
	return outcome
}

// begin starts a call of a group's, and returns when it has got so far.
func begin(t *testing.T, g transport.Group, stage nccl.Stage, call func(context.Context) error) (cancel func(), outcome <-chan error) {
	ctx, cancel := context.WithCancel(t.Context())
	outcome = start(func() error { return call(ctx) })
	for nccl.StageOf(g) != stage {
		select {
		case err := <-outcome:
			t.Fatalf("the call did not wait, and gave %v", err)
		case <-time.After(time.Millisecond):
		}
	}
	return cancel, outcome
}

// interrupt ends the context of a call that has got so far.
func interrupt(t *testing.T, g transport.Group, stage nccl.Stage, call func(context.Context) error) error {
	cancel, outcome := begin(t, g, stage, call)
	cancel()
	return <-outcome
}

// The double's abort, like the real one, waits for all work on the GPU.
func TestAGroupThatWaitsHoldsUpNoOther(t *testing.T) {
	waiter, late := pair(t)
	aborted, _ := pair(t)
	a, b := pair(t)
	_, waiting := begin(t, waiter, nccl.OnStream, waiter.Barrier)

	err := interrupt(t, aborted, nccl.OnStream, aborted.Barrier)
	if blamed(t, err, 0, context.Canceled); strings.Contains(err.Error(), "not confirmed") {
		t.Errorf("the call waited for the abort: %v", err)
	}
	together(t, a, b)
	c, d := pair(t)
	together(t, c, d)

	must(t, late.Barrier(t.Context()))
	must(t, <-waiting)
}

func TestAnAbortThatBlocksIsReported(t *testing.T) {
	t.Parallel()
	nccltest.Run(t, 1, func(t *testing.T, _ collective.Config) {
		tensor := onGPU(t, 1)
		a, _ := pair(t)
		stream := cudatest.Stream(t, cudatest.Open(t, 0))
		cudatest.Hold(t, stream.After())
		// A first message is not even launched before its peer comes.
		err := interrupt(t, a, nccl.Launching, func(ctx context.Context) error { return a.Send(ctx, 1, tensor) })
		refused(t, err, context.Canceled, "NCCL has not confirmed the abort")
		must(t, a.Close())
	})
}

func TestAFailedCallHasLetGoOfItsTensors(t *testing.T) {
	a, _ := pair(t)
	gpu := cudatest.Open(t, 0)
	memory, err := gpu.Alloc(4)
	must(t, err)
	tensor := transport.Tensor{Memory: transport.Memory{Device: &memory}, DType: transport.F32}
	err = interrupt(t, a, nccl.OnStream, func(ctx context.Context) error { return a.AllReduce(ctx, transport.Sum, tensor) })
	refused(t, err, context.Canceled)
	must(t, gpu.Free(memory)) // The double ends the process if a kernel still has it.
}

func TestCloseEndsACall(t *testing.T) {
	a, _ := pair(t)
	_, waiting := begin(t, a, nccl.OnStream, a.Barrier)
	must(t, a.Close())
	refused(t, <-waiting, transport.ErrClosed)
}

// doubter aborts in place of the barrier that follows a kernel, as a rank whose own was cut short would.
type doubter struct {
	transport.Group
	formed bool
}

func (d *doubter) Barrier(ctx context.Context) error {
	if d.formed {
		d.Abort(errors.New("its kernel was aborted"))
	}
	d.formed = true
	return d.Group.Barrier(ctx)
}

func TestACollectiveSucceedsOnlyIfEveryKernelDid(t *testing.T) {
	nccltest.Run(t, 2, func(t *testing.T, config collective.Config) {
		tensor, host := onGPU(t, 1), joinHost(t, config)
		if config.Rank == 1 {
			host = &doubter{Group: host}
		}
		group, err := nccl.New(t.Context(), host, nccl.Options{})
		must(t, err)
		defer group.Close()
		blamed(t, group.AllReduce(t.Context(), transport.Sum, tensor), 1, transport.ErrAborted, "its kernel was aborted")
	})
}

// laggard is a host group whose abort travels more slowly than NCCL's.
type laggard struct{ transport.Group }

func (l laggard) Abort(cause error) {
	time.AfterFunc(300*time.Millisecond, func() { l.Group.Abort(cause) })
}

func TestARankThatSeesANetworkErrorDoesNotBlameItself(t *testing.T) {
	nccltest.Run(t, 2, func(t *testing.T, config collective.Config) {
		t.Setenv("MUSTER_DOUBLE_REMOTE_ERRORS", "1")
		host := joinHost(t, config)
		if config.Rank == 1 {
			host = laggard{host}
		}
		group, err := nccl.New(t.Context(), host, nccl.Options{Unchecked: true})
		must(t, err)
		defer group.Close()
		if config.Rank == 1 {
			group.Abort(errors.New("it quit"))
		}
		blamed(t, group.Barrier(t.Context()), 1, nil, "it quit")
		<-host.Done()
	})
}

func TestBadTensorsNeverReachNCCL(t *testing.T) {
	own, other := *onGPU(t, make([]byte, 16)...).Device, cudatest.Alloc(t, cudatest.Open(t, 1), 16)
	at := func(m transport.DeviceMemory, offset, size int64, dtype transport.DType) transport.Tensor {
		m.Pointer, m.Size = m.Pointer+uintptr(offset), size
		return transport.Tensor{Memory: transport.Memory{Device: &m}, DType: dtype}
	}
	sum := func(tensors ...transport.Tensor) func(transport.Group) error {
		return func(g transport.Group) error { return g.AllReduce(t.Context(), transport.Sum, tensors...) }
	}
	for text, call := range map[string]func(transport.Group) error{
		"labelled as memory of GPU 1": sum(at(other, 0, 4, transport.F32)),
		"is memory of GPU 1":          sum(at(transport.DeviceMemory{Pointer: other.Pointer}, 0, 4, transport.F32)),
		"not device memory":           sum(at(transport.DeviceMemory{Pointer: 4096}, 0, 4, transport.F32)),
		"ends after 16 of 20":         sum(at(own, 0, 20, transport.F32)),
		"not a multiple of 4":         sum(at(own, 2, 4, transport.F32)),
		"the sum of I16":              sum(at(own, 0, 4, transport.I16)),
		"list their memory once":      sum(at(own, 4, 8, transport.F32), at(own, 0, 8, transport.F32)),
		"only tensors on the":         sum(onHost(1)),
		"not this rank's share": func(g transport.Group) error {
			return g.AllGather(t.Context(), transport.Partition{Whole: at(own, 0, 8, transport.U8), Part: at(own, 4, 4, transport.U8)})
		},
		"to itself": func(g transport.Group) error { return g.Send(t.Context(), 0, at(own, 0, 4, transport.U8)) },
	} {
		a, _ := pair(t)
		blamed(t, call(a), 0, nil, text)
	}
}

func TestAForeignRankThatIsLostIsNamed(t *testing.T) {
	nccltest.Run(t, 1, func(t *testing.T, _ collective.Config) {
		t.Setenv("MUSTER_DOUBLE_REMOTE_ERRORS", "1")
		a, b := pair(t)
		b.Abort(nil)
		blamed(t, a.Barrier(t.Context()), 1, transport.ErrPeerLost)
	})
}

func TestAForeignGroupEndsByItselfIfRanksCannotMeet(t *testing.T) {
	for name, kind := range map[string]error{"Version": nccl.ErrVersion, "GPU": nccl.ErrSharedGPU} {
		t.Run(name, func(t *testing.T) {
			nccltest.Run(t, 2, func(t *testing.T, config collective.Config) {
				t.Setenv("NCCL_HOSTID", "")
				if name == "Version" && config.Rank == 1 {
					t.Setenv("MUSTER_DOUBLE_NCCL_VERSION", "22903")
				}
				client := dial(t, config.Master)
				group, err := nccl.JoinTorch(t.Context(), client, nccl.Foreign{Rank: config.Rank, Size: 2}, nccl.Options{})
				must(t, err)
				defer group.Close()
				<-group.Done()
				refused(t, group.Err(), kind)
				must(t, client.Barrier(t.Context(), "rank 0 has the listener", 2))
			})
		})
	}
}

func TestAValueThatIsNoIDIsRefused(t *testing.T) {
	client := dial(t, listen(t))
	must(t, client.Set(t.Context(), "k", []byte("junk")))
	for text, join := range map[string]joiner{"it has 4 bytes": nccl.JoinTorch, "not a pickle": nccl.JoinVLLM} {
		_, err := join(t.Context(), client, nccl.Foreign{Rank: 1, Size: 2, Key: "k"}, nccl.Options{})
		refused(t, err, nil, text, `"k"`)
	}
}

// The other rank is one that only all-reduces one float32, which is what vLLM's warm-up and torch's barrier are.
func TestTheWarmUpAndTheBarrierAreAllReduces(t *testing.T) {
	one, client := onGPU(t, 0, 0, 0, 0), dial(t, listen(t))
	one.DType = transport.F32
	ours := start(func() error {
		group, err := nccl.JoinVLLM(t.Context(), client, nccl.Foreign{Size: 2}, nccl.Options{GPU: new(1)})
		if err != nil {
			return err
		}
		defer group.Close()
		return group.Barrier(t.Context())
	})
	pickle, err := client.Get(t.Context(), "broadcast_from/0/0")
	must(t, err)
	must(t, client.Set(t.Context(), "raw", pickle[len(pickle)-132:][:128]))
	theirs, err := nccl.JoinTorch(t.Context(), client, nccl.Foreign{Rank: 1, Size: 2, Key: "raw"}, nccl.Options{})
	must(t, err)
	defer theirs.Close()
	for range 2 {
		must(t, theirs.AllReduce(t.Context(), transport.Sum, one))
	}
	must(t, <-ours)
	if joined, err := client.NumKeys(t.Context()); err != nil || joined != 3 {
		t.Errorf("the store has %d keys (%v); want the count of ranks beside the two ids", joined, err)
	}
}
