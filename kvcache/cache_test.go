package kvcache_test

import (
	"errors"
	"testing"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

func TestCachesAreFoundByIDAndKey(t *testing.T) {
	prefill, decode := newPair(t)
	first, layout := prefill.cache, must(kvcache.VLLM(geometry, 5, "BLHNC"))
	prefill.allocate(layout, "llama", "llama/request-7")
	wantError(t, errorOf(prefill.engine.Allocate(layout, kvcache.WithKeys("new", "llama"))), kvcache.ErrBusy, "by cache 2")
	wantError(t, first.AddKey(""), nil, "a key must be")
	first.RemoveKey("llama") // It is another's.
	if first.ID() != 1 || must(prefill.engine.Cache(2)) != prefill.cache || must(prefill.engine.Find("llama")) != prefill.cache {
		t.Error("the wrong cache was found")
	}
	if id, got, err := decode.engine.FindOn(t.Context(), prefill.engine.Self(), "llama/request-7"); id != 2 || got != prefill.cache.Layout() || err != nil {
		t.Errorf("got %d, %+v, %v", id, got, err)
	}

	prefill.cache.RemoveKey("llama/request-7")
	wantError(t, errorOf(prefill.engine.Find("llama/request-7")), kvcache.ErrNotFound)
	check(errors.Join(prefill.cache.Close(), prefill.cache.Close()))
	for _, err := range []error{errorOf(prefill.engine.Find("llama")), errorOf(prefill.engine.Find("new")), errorOf(prefill.engine.Cache(2))} {
		wantError(t, err, kvcache.ErrNotFound, "prefill-0")
	}
	if prefill.allocate(layout, "llama"); prefill.cache.ID() != 3 {
		t.Errorf("the next id is %d", prefill.cache.ID())
	}
}

// counting is an endpoint that counts its registrations, and refuses those past a limit.
type counting struct {
	transport.Endpoint
	made, standing, limit int
}

var errMemlock = errors.New("over the memlock limit")

func (c *counting) Register(memory transport.Memory) (transport.Region, error) {
	if c.standing == c.limit {
		return 0, errMemlock
	}
	c.made, c.standing = c.made+1, c.standing+1
	return c.Endpoint.Register(memory)
}

func (c *counting) Deregister(region transport.Region) {
	c.standing--
	c.Endpoint.Deregister(region)
}

func TestSharedMemoryIsRegisteredOnceAndRemappedWhereItOverlaps(t *testing.T) {
	prefill, decode := newPair(t)
	check(decode.cache.Close())
	count := &counting{Endpoint: decode.Endpoint, limit: 5}
	decode.Endpoint = count
	want := func(made, standing int) {
		t.Helper()
		if count.made != made || count.standing != standing {
			t.Errorf("%d registrations were made, and %d stand; want %d and %d", count.made, count.standing, made, standing)
		}
	}
	layout := kvcache.Layout{Geometry: geometry, Blocks: blocks, Strides: kvcache.Strides{Block: 3 * blockSize, Head: 64, Token: 8}}
	memory := must(decode.register(layout))
	want(3, 3)
	layers := []transport.Memory{{Host: memory[0][5:6]}, {Host: memory[1]}, {Host: memory[2]}}

	arrival := must(decode.tryExpect("r", prefill, 1))
	wantError(t, decode.engine.Remap(layers...), errMemlock)
	wantError(t, decode.engine.Remap(layers[0], transport.Memory{Host: make([]byte, 8)}), kvcache.ErrNotFound, "range 1")
	want(6, 3)
	decode.wantHeld(1) // Remaps that failed have changed nothing.

	check(decode.engine.Remap(layers[0], layers[2], layers[2]))
	want(8, 3)
	wantError(t, errorOf(arrival.Wait(t.Context())), transport.ErrStale, "remapped")
	prefill.send(decode, "r", []int{1}, []int{2})

	cache := decode.cache
	wantError(t, errorOf(decode.register(layout)), errMemlock)
	check(cache.Close())
	want(10, 0)
}

func TestUnregisterWaitsForAReadThatIsLanding(t *testing.T) {
	prefill, decode := newPair(t)
	stalled, resume := decode.stallReads()
	must(decode.tryExpect("r", prefill, 5))
	push := writeAll(must(prefill.tryPush("r", decode, 3)))
	<-stalled
	unregistered := inBackground(func() (int, error) {
		err := decode.cache.Close()
		return decode.cache.Held(), err
	})
	wantError(t, errorOf(push.Wait(t.Context())), kvcache.ErrCanceled, "decode-0 has unregistered")
	decode.wantHeld(1)
	resume()
	if must(unregistered()) != 0 {
		t.Error("the memory was freed under a read")
	}
}
