package grouptest

import (
	"context"
	"errors"
	"os"
	"syscall"

	"github.com/muster/muster/transport"
)

var failures = []scenario{
	{name: "Abort", play: abort, spreads: true},
	{name: "ContextEnds", play: contextEnds},
	{name: "BadArguments", play: badArguments},
	{name: "RankLeaves", play: rankLeaves, spreads: true},
	{name: "Disagreement", play: disagreement, applies: func(s Subject) bool { return s.ChecksAgreement }},
	{name: "MismatchedMessages", play: mismatchedMessages, applies: func(s Subject) bool { return s.ChecksMessages }},
	{name: "KilledWhileIdle", play: killedWhileIdle, fatal: true},
	{name: "KilledInACall", play: func(r *rank) { lostInACall(r, syscall.SIGKILL) }, fatal: true, spreads: true},
	{name: "StoppedInACall", play: func(r *rank) { lostInACall(r, syscall.SIGSTOP) }, fatal: true, silence: briefSilence},
}

func (r *rank) isVictim() bool { return r.Rank() == victim(r.Size()) }

func (r *rank) floats(elements int64) transport.Tensor {
	return r.tensor(transport.F32, make([]byte, 4*elements))
}

// abort meets some ranks in a call, and others idle.
func abort(r *rank) {
	var err error
	switch {
	case r.isVictim():
		r.Abort(errors.New("the loss is NaN"))
		err = r.idle()
	case r.Rank()%2 == 0:
		err = r.AllReduce(r.ctx, transport.Sum, r.floats(large/4))
	default:
		err = r.idle()
	}
	r.wantEnd(err, victim(r.Size()), transport.ErrAborted, "the loss is NaN")
	r.join()
	r.allReduce([]spec{{transport.F32, 9}}, transport.Sum)
}

func contextEnds(r *rank) {
	r.doing = "before the call"
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	if r.isVictim() {
		cancel()
	}
	r.wantEnd(r.Barrier(ctx), victim(r.Size()), transport.ErrAborted)

	r.doing = "while the others are idle"
	r.join()
	if r.isVictim() {
		ctx, cancel := context.WithTimeout(r.ctx, briefSilence/30)
		defer cancel()
		r.wantEnd(r.AllReduce(ctx, transport.Sum, r.floats(1)), r.Rank(), context.DeadlineExceeded)
	}
	r.wantEnd(r.idle(), victim(r.Size()), transport.ErrAborted)

	r.doing = "among large calls"
	r.join()
	ctx, cancel = context.WithCancel(r.ctx)
	defer cancel()
	r.wantEnd(r.reduceUntilFailure(ctx, cancel), victim(r.Size()), transport.ErrAborted)
}

// reduceUntilFailure has the victim strike from another goroutine, once calls are under way.
func (r *rank) reduceUntilFailure(ctx context.Context, strike func()) (err error) {
	t := r.floats(large / 2)
	r.must(r.AllReduce(ctx, transport.Sum, t))
	r.sync()
	for calls := 0; err == nil; calls++ {
		if calls == 1 && r.isVictim() {
			go strike()
		}
		err = r.AllReduce(ctx, transport.Sum, t)
	}
	return err
}

func badArguments(r *rank) {
	t := r.floats(int64(r.Size()) + 1)
	for _, bad := range []struct {
		name string
		call func() error
	}{
		{"a root out of range", func() error { return r.Broadcast(r.ctx, r.Size(), t) }},
		{"an unknown reduction", func() error { return r.AllReduce(r.ctx, "median", t) }},
		{"half an element", func() error { return r.AllReduce(r.ctx, transport.Sum, slice(t, 0, 6)) }},
		{"no dtype", func() error { return r.Broadcast(r.ctx, 0, transport.Tensor{Memory: t.Memory}) }},
		{"a whole of the wrong size", func() error { return r.AllGather(r.ctx, transport.Partition{Whole: t, Part: r.floats(1)}) }},
		{"a peer out of range", func() error { return r.Send(r.ctx, -1, t) }},
	} {
		if r.doing = bad.name; r.isVictim() {
			r.wantEnd(bad.call(), r.Rank(), nil)
		} else {
			r.wantEnd(r.Barrier(r.ctx), victim(r.Size()), nil)
		}
		r.join()
	}
}

func rankLeaves(r *rank) {
	leaver := victim(r.Size())
	r.must(r.Barrier(r.ctx))
	if r.isVictim() {
		r.must(r.Close())
		return
	}
	r.wantEnd(r.AllReduce(r.ctx, transport.Sum, r.floats(1)), leaver, transport.ErrPeerLost)
}

// disagreement has one rank differ from all others, in each way in turn.
func disagreement(r *rank) {
	sum := func(tensors ...transport.Tensor) func() error {
		return func() error { return r.AllReduce(r.ctx, transport.Sum, tensors...) }
	}
	broadcast := func(root int, t transport.Tensor) func() error {
		return func() error { return r.Broadcast(r.ctx, root, t) }
	}
	small, big := r.floats(6), r.floats(large/4)
	for _, d := range []struct {
		name       string
		usual, odd func() error
		texts      []string
	}{
		{"operation", sum(small), broadcast(0, small), nil},
		{"a barrier", sum(big), func() error { return r.Barrier(r.ctx) }, nil},
		{"dtype", sum(small), sum(r.tensor(transport.I32, make([]byte, 24))), []string{"F32", "I32"}},
		{"size", sum(small), sum(r.floats(7)), nil},
		{"algorithm", sum(small), sum(big), nil},
		{"no elements", sum(big), sum(r.floats(0)), nil},
		{"how a list is cut", sum(r.floats(2), r.floats(4)), sum(r.floats(4), r.floats(2)), nil},
		{"root", broadcast(0, big), broadcast(victim(r.Size()), big), []string{"root"}},
		{"reduction", sum(small), func() error { return r.AllReduce(r.ctx, transport.Max, small) }, []string{"sum", "max"}},
	} {
		call := d.usual
		if r.doing = d.name; r.isVictim() {
			call = d.odd
		}
		r.wantEnd(call(), victim(r.Size()), transport.ErrDisagree, d.texts...)
		r.join()
	}
}

// mismatchedMessages has rank 0 and the victim differ.
func mismatchedMessages(r *rank) {
	other, small, big := victim(r.Size()), r.floats(6), r.floats(large/4)
	send := func(to int, t transport.Tensor) func() error { return func() error { return r.Send(r.ctx, to, t) } }
	receive := func(from int) func() error { return func() error { return r.Receive(r.ctx, from, small) } }
	for _, d := range []struct {
		name          string
		first, second func() error
	}{
		{"sizes", send(other, big), receive(0)},
		{"both receive", receive(other), receive(0)},
		{"both send", send(other, big), send(0, big)},
		{"a collective", func() error { return r.Barrier(r.ctx) }, receive(0)},
	} {
		switch r.doing = d.name; r.Rank() {
		case 0:
			r.wantEnd(d.first(), anyRank, transport.ErrDisagree)
		case other:
			r.wantEnd(d.second(), anyRank, transport.ErrDisagree)
		default:
			r.wantEnd(r.idle(), anyRank, transport.ErrDisagree)
		}
		r.join()
	}
}

func killedWhileIdle(r *rank) {
	r.must(r.Barrier(r.ctx))
	if r.sync(); r.isVictim() {
		r.must(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	r.wantEnd(r.idle(), victim(r.Size()), transport.ErrPeerLost)
}

// lostInACall ends with a new group of the survivors.
func lostInACall(r *rank, signal syscall.Signal) {
	lost := victim(r.Size())
	err := r.reduceUntilFailure(r.ctx, func() { _ = syscall.Kill(os.Getpid(), signal) }) // Were it to fail, the test would hang.
	r.wantEnd(err, lost, transport.ErrPeerLost)

	if r.config.Size--; r.config.Rank > lost {
		r.config.Rank--
	}
	r.config.Silence = patience
	r.join()
	r.allReduce([]spec{{transport.F32, large / 4}}, transport.Sum)
}
