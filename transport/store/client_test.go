package store

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/transport"
)

func TestKeysAndValues(t *testing.T) {
	r := newRig(t, Config{})
	ctx := r.ctx
	check(t, r.Join(ctx))
	check(t, r.Set(ctx, "a", []byte("1")))
	check(t, r.Append(ctx, "a", []byte("0")))
	equal(t, must(r.Add(ctx, "a", -13))(t), "-3")
	equal(t, must(r.Get(ctx, "a"))(t), "-3")

	equal(t, must(r.CompareSet(ctx, "b", []byte("x"), []byte("y")))(t), "x")
	equal(t, must(r.Check(ctx, "a", "b"))(t), "false")
	equal(t, must(r.CompareSet(ctx, "b", nil, []byte("y")))(t), "y")
	equal(t, must(r.CompareSet(ctx, "b", nil, []byte("z")))(t), "y")
	equal(t, must(r.CompareSet(ctx, "b", []byte("y"), []byte("z")))(t), "z")
	equal(t, must(r.Check(ctx, "a", "b", "a"))(t), "true")

	inner := r.WithPrefix("g").WithPrefix("cuda/")
	check(t, inner.MultiSet(ctx, map[string][]byte{"0": []byte("id"), "1": nil}))
	equal(t, fmt.Sprintf("%q", must(r.MultiGet(ctx, "g/cuda//1", "b", "g/cuda//0"))(t)), `["" "z" "id"]`)
	equal(t, must(inner.Keys(ctx))(t), "[0 1]")
	equal(t, must(r.Delete(ctx, "a"))(t), "true")
	equal(t, must(r.Delete(ctx, "a"))(t), "false")
	equal(t, must(r.Keys(ctx))(t), "[b g/cuda//0 g/cuda//1]")
	equal(t, must(r.NumKeys(ctx))(t), "4")
	check(t, r.Wait(ctx))

	wantError(t, errorOf(r.Add(ctx, "b", 1)), transport.ErrPeerLost, `add to "/b" in the store at 127.0.0.1:`)
	wantError(t, <-r.refused, nil, "holds no number")
	equal(t, must(r.Get(ctx, "b"))(t), "z")
}

func TestWaitsHoldUpNoOtherCall(t *testing.T) {
	r := newRig(t, Config{})
	var waits []<-chan error
	for range 3 * width {
		waits = append(waits, background(func() error { return r.Wait(r.ctx, "a", "b", "a") }))
	}
	r.untilAwaited("a", len(waits))
	check(t, r.Set(r.ctx, "a", nil))
	r.untilAwaited("b", len(waits))
	equal(t, must(r.Add(r.ctx, "b", 1))(t), "1")
	for _, done := range waits {
		check(t, <-done)
	}
}

func TestCancelledWaitIsWithdrawn(t *testing.T) {
	r := newRig(t, Config{})
	for round := range 50 {
		key := strconv.Itoa(round)
		ctx, cancel := context.WithCancel(r.ctx)
		done := background(func() error { return errorOf(r.Get(ctx, key)) })
		r.untilAwaited(key, 1)
		if round%2 == 0 {
			cancel()
			wantError(t, <-done, context.Canceled, `get "/`+key)
			r.untilAwaited(key, 0)
		} else { // Either may win, and no answer may be left over for the next call.
			set := background(func() error { return r.Set(r.ctx, key, nil) })
			cancel()
			if err := <-done; err != nil {
				wantError(t, err, context.Canceled, key)
			}
			check(t, <-set)
		}
		equal(t, must(r.Add(r.ctx, "rounds", 1))(t), strconv.Itoa(round+1))
	}
}

func TestBarrierOpensForTheLast(t *testing.T) {
	r := newRig(t, Config{})
	arrive := func() error { return r.Barrier(r.ctx, "step", 3) }
	first, second := background(arrive), background(arrive)
	r.until("two wait", func(t *table) bool { return t.barriers["/step"] != nil && t.barriers["/step"].Len() == 2 })
	check(t, arrive())
	check(t, <-first)
	check(t, <-second)
	equal(t, must(r.Get(r.ctx, "step"))(t), "3")
}

func TestEachItemOfAQueueIsPoppedOnce(t *testing.T) {
	r := newRig(t, Config{})
	items := make([]string, 26)
	var all sync.WaitGroup
	for i := range items {
		all.Go(func() {
			item, _ := r.Pop(r.ctx, "q")
			items[i] = string(item)
		})
		all.Go(func() { _ = r.Push(r.ctx, "q", []byte{byte('a' + i)}) })
	}
	all.Wait()
	slices.Sort(items)
	equal(t, strings.Join(items, ""), "abcdefghijklmnopqrstuvwxyz")

	check(t, r.Push(r.ctx, "q", []byte("first")))
	check(t, r.Push(r.ctx, "q", []byte("second")))
	equal(t, must(r.QueueLen(r.ctx, "q"))(t), "2")
	equal(t, must(r.NumKeys(r.ctx))(t), "0")
	equal(t, must(r.Pop(r.ctx, "q"))(t), "first")
}

func TestEitherSideThatClosesEndsAWait(t *testing.T) {
	for side, want := range map[string]error{"client": transport.ErrClosed, "server": transport.ErrPeerLost} {
		r := newRig(t, Config{})
		done := background(func() error { return r.Wait(r.ctx, "never") })
		r.untilAwaited("never", 1)
		if side == "client" {
			r.WithPrefix("other").Close()
		} else {
			r.server.Close()
		}
		wantError(t, <-done, want, `wait for "/never"`)
		wantError(t, r.Set(r.ctx, "a", nil), want, r.server.Addr().String())
		r.untilAwaited("never", 0)
	}
}

func TestDialTriesUntilItsContextEnds(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	dial := func(ctx context.Context) <-chan error {
		done := background(func() error {
			c, err := Dial(ctx, listener.Addr().String())
			if err == nil {
				c.Close()
			}
			return err
		})
		for range 3 {
			must(listener.Accept())(t).Close()
		}
		return done
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := dial(ctx)
	cancel()
	wantError(t, <-done, context.Canceled, "a host that it does not allow")

	done = dial(t.Context())
	defer must(Serve(listener, Config{Allow: loopback}))(t).Close()
	check(t, <-done)
}

func TestClientRefusesWhatIsTooLong(t *testing.T) {
	r := newRig(t, Config{})
	key := strings.Repeat("k", maxKey-1)
	check(t, r.Set(r.ctx, key, make([]byte, maxValue)))
	equal(t, len(must(r.Get(r.ctx, key))(t)), "8388608")
	wantError(t, r.Set(r.ctx, key+"k", nil), ErrLimit, "a key of length 8193")
	wantError(t, r.Set(r.ctx, "k", make([]byte, maxValue+1)), ErrLimit, "a value")
	wantError(t, r.Wait(r.ctx, make([]string, maxList+1)...), ErrLimit, "a list")
	wantError(t, r.Append(r.ctx, key, []byte{0}), transport.ErrPeerLost, "refused")
	wantError(t, <-r.refused, ErrLimit, "a value of length 8388609")
}
