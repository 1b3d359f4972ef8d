package collective_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
)

func TestEveryRankHasFewLinksInATreeOfAllRanks(t *testing.T) {
	for _, size := range []int{1, 2, 4, 5, 16, 17, 1000, 65536} {
		var visit func(rank int) []int
		visit = func(rank int) []int {
			children, visited := collective.ChildrenOf(rank, size), []int{rank}
			if len(children) > 24 {
				t.Errorf("rank %d of %d has %d children", rank, size, len(children))
			}
			for _, child := range children {
				if collective.ParentOf(child) != rank {
					t.Errorf("rank %d is a child of %d, but has the parent %d", child, rank, collective.ParentOf(child))
				}
				visited = append(visited, visit(child)...)
			}
			return visited
		}
		// All-gather relies on the order.
		if visited := visit(0); len(visited) != size || !slices.IsSorted(visited) || len(slices.Compact(visited)) != size {
			t.Errorf("the tree of %d ranks does not hold each once, in order", size)
		}
	}
}

func TestADeepTreeWorksAndBlamesTheRankThatDiffers(t *testing.T) {
	t.Parallel()
	const size, odd = 22, 20 // The odd rank has a child, and is not compared with rank 0's other children first.
	groups := joinAll(t, configs(hostStore(t), size))
	check(t, errors.Join(each(size, func(rank int) error {
		whole, sum := bytesOf(make([]byte, size)...), bytesOf(byte(rank))
		err := errors.Join(groups[rank].AllGather(t.Context(), transport.Partition{Whole: whole, Part: sum}),
			groups[rank].Reduce(t.Context(), size-1, transport.Sum, sum))
		if !slices.IsSorted(whole.Host) || whole.Host[size-2] != size-2 || rank == size-1 && sum.Host[0] != size*(size-1)/2 {
			t.Errorf("rank %d has %v and %v", rank, whole.Host, sum.Host)
		}
		return err
	})...))
	for _, err := range each(size, func(rank int) error {
		second := bytesOf(1, 2)
		if rank == odd {
			second.DType = transport.BF16
		}
		return groups[rank].AllReduce(t.Context(), transport.Sum, bytesOf(1), second)
	}) {
		wantError(t, err, transport.ErrDisagree, "rank 20 called all-reduce (sum) with 2 tensors, of which tensor 1 is 1 × BF16, "+
			"but rank 0 and 20 more called all-reduce (sum) with 2 tensors, of which tensor 1 is 2 × U8")
	}
}

func TestListsThatDifferOnlyFarDownDisagree(t *testing.T) {
	t.Parallel()
	groups := joinAll(t, configs(hostStore(t), 2))
	for _, err := range each(2, func(rank int) error {
		return groups[rank].Broadcast(t.Context(), 0, append(slices.Repeat([]transport.Tensor{bytesOf()}, 2000), bytesOf(make([]byte, rank)...))...)
	}) {
		wantError(t, err, transport.ErrDisagree, "2001 tensors, which differ beyond the first 1024")
	}
}

// It is not parallel, since it counts the whole process's allocations.
func TestLargeCallsOfManyChunksNeedLittleMemory(t *testing.T) {
	const size, length = 3, 7*collective.MaxChunk + 5
	for name, backends := range map[string][][]string{"tcp": {{"tcp"}, {"tcp"}, {"tcp"}}, "two machines": {nil, nil, {"tcp"}}} {
		all := configs(hostStore(t), size)
		tensors, ramp := make([]transport.Tensor, size), make([]byte, 251)
		for i := range ramp {
			ramp[i] = byte(i)
		}
		want := bytes.Repeat(ramp, length/len(ramp)+1)[:length]
		for rank := range all {
			all[rank].Options.Backends, tensors[rank] = backends[rank], bytesOf(make([]byte, length)...)
			copy(tensors[rank].Host[rank*length/size:(rank+1)*length/size], want[rank*length/size:])
			tensors[rank].DType = transport.U64
			tensors[rank].Host = tensors[rank].Host[:length&^7]
		}
		groups := joinAll(t, all)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		check(t, errors.Join(each(size, func(rank int) error {
			g, mine := groups[rank], tensors[rank]
			err := g.AllReduce(t.Context(), transport.Sum, mine)
			summed := bytes.Equal(mine.Host, want[:length&^7])
			if rank != 1 {
				clear(mine.Host)
			}
			if err = errors.Join(err, g.Broadcast(t.Context(), 1, mine)); !summed || !bytes.Equal(mine.Host, want[:length&^7]) || g.Backend() != "tcp" {
				return fmt.Errorf("%s: rank %d has wrong bytes over %s: %w", name, rank, g.Backend(), err)
			}
			return err
		})...))
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > collective.MaxChunk {
			t.Errorf("%s: the calls allocated %d bytes", name, after.TotalAlloc-before.TotalAlloc)
		}
	}
}

func TestBadTensorsAreRefused(t *testing.T) {
	t.Parallel()
	config, ctx, memory := configs(hostStore(t), 1), t.Context(), make([]byte, 8)
	for text, call := range map[string]func(transport.Group) error{
		"tensors 0 and 2 overlap": func(g transport.Group) error {
			return g.AllReduce(ctx, transport.Sum, bytesOf(memory[:4]...), bytesOf(1), bytesOf(memory[3:]...))
		},
		"tensors 0 and 1 overlap": func(g transport.Group) error {
			tied := transport.Partition{Whole: bytesOf(memory...), Part: bytesOf(memory...)}
			return g.ReduceScatter(ctx, transport.Sum, tied, tied)
		},
		"no sum of F8_E4M3": func(g transport.Group) error {
			return g.AllReduce(ctx, transport.Sum, transport.Tensor{DType: transport.F8E4M3})
		},
		"no average of BOOL": func(g transport.Group) error {
			return g.Reduce(ctx, 0, transport.Average, transport.Tensor{DType: transport.Bool})
		},
		"not this rank's share": func(g transport.Group) error {
			return g.AllGather(ctx, transport.Partition{Whole: bytesOf(memory[:4]...), Part: bytesOf(memory[2:6]...)})
		},
		"its Whole is U8, and its Part I8": func(g transport.Group) error {
			return g.AllGather(ctx, transport.Partition{Whole: bytesOf(), Part: transport.Tensor{DType: transport.I8}})
		},
		"either Host or Device": func(g transport.Group) error {
			return g.Broadcast(ctx, 0, transport.Tensor{Memory: transport.Memory{Host: memory, Device: &transport.DeviceMemory{}}, DType: transport.U8})
		},
		"cannot send to itself": func(g transport.Group) error { return g.Send(ctx, 0) },
	} {
		wantError(t, call(joinAll(t, config)[0]), transport.ErrAborted, text)
	}
}

func TestTheTimeoutBoundsEachCall(t *testing.T) {
	t.Parallel()
	all := configs(hostStore(t), 2)
	untilSaid(t, "aborted in barrier: waiting for rank 1: context deadline exceeded", func(patience time.Duration) error {
		all[0].Timeout, all[1].Timeout = patience, patience
		groups, errs := tryJoining(t, all)
		if err := errors.Join(errs...); err != nil {
			return err
		}
		return groups[0].Barrier(t.Context())
	})
}

func TestATimeoutDoesNotPointAtARankThatHasCalled(t *testing.T) {
	t.Parallel()
	all := configs(hostStore(t), 6)
	for text, callers := range map[string][]int{"rank 0, or a rank that it waits for": {1, 0}, "rank 4, or a rank that it waits for": {0, 1, 2, 3, 4}} {
		untilSaid(t, text, func(patience time.Duration) error {
			groups := joinAll(t, all)
			return each(len(callers), func(i int) error {
				ctx := t.Context()
				if i == 0 {
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, patience)
					defer cancel()
				}
				return groups[callers[i]].Barrier(ctx)
			})[0]
		})
	}
}

func TestRanksThatWaitInACircleAreTold(t *testing.T) {
	t.Parallel()
	groups := joinAll(t, configs(hostStore(t), 3))
	for _, err := range each(3, func(rank int) error { return groups[rank].Send(t.Context(), (rank+1)%3) }) {
		for rank := range 3 {
			wantError(t, err, transport.ErrDisagree, fmt.Sprintf("rank %d is in send to rank %d", rank, (rank+1)%3))
		}
	}
}

// awaitProbe returns once a rank has handled a probe from an origin, which by then waits for a message.
func awaitProbe(g transport.Group, origin int) {
	for !collective.Probed(g, origin) {
		time.Sleep(time.Millisecond)
	}
}

func TestRanksThatWaitForASlowOneAreLeftAlone(t *testing.T) {
	t.Parallel()
	groups := joinAll(t, configs(hostStore(t), 4))
	check(t, errors.Join(each(4, func(rank int) error {
		g, ctx := groups[rank], t.Context()
		switch rank {
		case 0: // Rank 2's probe shows that the others have judged it.
			awaitProbe(groups[1], 2)
			return errors.Join(g.Send(ctx, 1), g.Barrier(ctx))
		case 1:
			return errors.Join(g.Receive(ctx, 0), g.Send(ctx, 2), g.Barrier(ctx))
		case 2: // Rank 3 is in the barrier once it has its message.
			return errors.Join(g.Exchange(ctx, []transport.Message{{Rank: 3}}, []transport.Message{{Rank: 1}}), g.Barrier(ctx))
		}
		return errors.Join(g.Receive(ctx, 2), g.Barrier(ctx))
	})...))
}

func TestRanksGoOnWithMessagesAfterAnotherHasLeft(t *testing.T) {
	t.Parallel()
	groups := joinAll(t, configs(hostStore(t), 4))
	check(t, groups[0].Close())
	check(t, errors.Join(each(2, func(i int) error {
		peer := []transport.Message{{Rank: 3 - 2*i}}
		return groups[1+2*i].Exchange(t.Context(), peer, peer)
	})...))
	wantError(t, groups[2].Receive(t.Context(), 0), transport.ErrPeerLost, "rank 0 (")
	<-groups[3].Done()
	wantError(t, groups[3].Err(), transport.ErrPeerLost, "it has closed the group")
}

func TestAFailureAfterACollectiveLetsTheOthersFinishIt(t *testing.T) {
	t.Parallel()
	all := configs(hostStore(t), 3)
	for range 5 {
		groups := joinAll(t, all)
		check(t, errors.Join(each(3, func(rank int) error {
			err := groups[rank].Broadcast(t.Context(), 0, bytesOf(make([]byte, 2*collective.MaxSmall)...))
			if rank == 0 {
				groups[0].Abort(context.Canceled)
			}
			<-groups[rank].Done()
			return errors.Join(err, groups[rank].Close())
		})...))
	}
}

func TestEveryRankLearnsWhyAContextEnded(t *testing.T) {
	t.Parallel()
	groups := joinAll(t, configs(hostStore(t), 2))
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(errors.New("the job was preempted"))
	wantError(t, groups[0].Barrier(ctx), context.Canceled, "the job was preempted")
	wantError(t, groups[1].Barrier(t.Context()), transport.ErrAborted, "the job was preempted")
}

func TestCloseEndsACallUnderWay(t *testing.T) {
	t.Parallel()
	groups := joinAll(t, configs(hostStore(t), 2))
	errs := each(2, func(i int) error {
		if i == 0 {
			return groups[0].Exchange(t.Context(), []transport.Message{{Rank: 1}, {Rank: 1}}, nil)
		}
		return errors.Join(groups[1].Receive(t.Context(), 0), groups[0].Close())
	})
	wantError(t, errs[0], transport.ErrClosed, "rank 0")
	check(t, errs[1])
}
