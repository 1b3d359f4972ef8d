package kvcache_test

import (
	"context"
	"errors"
	"net"
	"runtime"
	"sync"
	"testing"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
)

func TestBadConfigs(t *testing.T) {
	r := newRank(t, "decode-0", kvcache.Decode)
	with := func(change func(*kvcache.Config)) kvcache.Config {
		config := kvcache.Config{Role: kvcache.Decode, ID: "d", Key: key}
		change(&config)
		return config
	}
	for says, config := range map[string]kvcache.Config{
		"want prefill, decode or mixed": with(func(c *kvcache.Config) { c.Role = "prompt" }),
		"ID must be":                    with(func(c *kvcache.Config) { c.ID = "" }),
		"no GPU -1":                     with(func(c *kvcache.Config) { c.GPU = new(-1) }),
		"want host:port":                with(func(c *kvcache.Config) { c.Listen = "127.0.0.1" }),
		"at least 32 bytes":             with(func(c *kvcache.Config) { c.Key = key[:8] }),
		"its own key":                   with(func(c *kvcache.Config) { c.Endpoint = r }),
		"key and options":               with(func(c *kvcache.Config) { c.Endpoint, c.Key, c.Options = r, nil, backend() }),
	} {
		wantError(t, errorOf(kvcache.New(config)), nil, says)
	}
	for says, config := range map[string]kvcache.Config{
		"already serves": with(func(c *kvcache.Config) { c.Endpoint, c.Key = r, nil }),
		"pigeon":         with(func(c *kvcache.Config) { c.Options = auto.Options{Backends: []string{"pigeon"}} }),
		"start kvcache":  with(func(c *kvcache.Config) { c.GPU = new(1 << 20) }),
	} {
		wantError(t, must(kvcache.New(config)).Start(), nil, says)
	}
}

func TestUseBeforeStartOrAfterClose(t *testing.T) {
	peer, layout := newRank(t, "peer", kvcache.Mixed).engine.Self(), kvcache.FastDeploy(geometry, 1)
	taken := must(net.Listen("tcp", loopback))
	defer taken.Close()
	engine := must(kvcache.New(kvcache.Config{Role: kvcache.Mixed, ID: "e", Key: key, Listen: taken.Addr().String(), Options: backend()}))
	wantRefusals := func(want error) {
		t.Helper()
		_, _, findOn := engine.FindOn(t.Context(), peer, "k")
		for _, err := range []error{
			errorOf(engine.Allocate(layout)), errorOf(engine.Register(layout, nil)), errorOf(engine.Cache(1)), errorOf(engine.Find("k")), findOn,
			errorOf(engine.Link(t.Context(), peer)), errorOf(engine.Unlink(t.Context(), "peer")), engine.Remap(), engine.SwitchRole(kvcache.Decode, kvcache.CloseListener()),
		} {
			wantError(t, err, want)
		}
		if engine.Linked("peer") || len(engine.Self().Addresses) > 0 {
			t.Error("it is linked, or listens")
		}
	}
	wantError(t, engine.Start(), nil, "in use")
	wantRefusals(kvcache.ErrNotStarted)

	engine = start(kvcache.Config{Role: kvcache.Mixed, ID: "e", Key: key, Listen: loopback, Options: backend()})
	check(engine.Start())
	cache, self := must(engine.Allocate(layout)), engine.Self()
	offer := must(cache.Offer(t.Context(), request("r", nil, 0)))
	check(errors.Join(engine.Close(), engine.Close(), cache.Close()))
	wantRefusals(transport.ErrClosed)
	wantError(t, engine.Start(), transport.ErrClosed)
	wantError(t, errorOf(offer.Wait(t.Context())), transport.ErrClosed)
	if k, _ := cache.Block(0, 0); k != nil || cache.Tensors() != nil {
		t.Error("a freed cache has memory")
	}
	wantError(t, errorOf(newRank(t, "late", kvcache.Mixed).engine.Link(t.Context(), self)), nil, `"e"`)
}

func TestCloseEndsConcurrentCallsWithoutACrash(t *testing.T) {
	for range 5 {
		a, b := newRank(t, "a", kvcache.Mixed), newRank(t, "b", kvcache.Mixed)
		ctx, cancel := context.WithCancel(t.Context())
		var calls, warm sync.WaitGroup
		repeat := func(call func() error) {
			warm.Add(1)
			calls.Go(func() {
				err := call()
				for warm.Done(); !errors.Is(err, transport.ErrClosed) && ctx.Err() == nil; runtime.Gosched() {
					err = call()
				}
			})
		}
		transfer := func(from, to *rank, block int) error {
			arrival, err := to.cache.Expect(ctx, request("r", byID(from), block))
			if err != nil {
				return err
			}
			defer arrival.Cancel()
			push, err := from.cache.Push(ctx, request("r", byID(to), block))
			if err != nil {
				return err
			}
			return errors.Join(push.WriteAll(), errorOf(push.Wait(ctx)))
		}
		must(a.engine.Link(ctx, peers(b)...))
		tensor := a.cache.Tensors()[0]
		repeat(func() error { return transfer(a, b, 1) })
		repeat(func() error { return transfer(b, a, 2) })
		repeat(func() error { return a.engine.Remap(tensor) })
		repeat(func() error { return errorOf(a.engine.Link(ctx, peers(b)...)) })
		repeat(func() error {
			cache, err := a.engine.Allocate(kvcache.FastDeploy(geometry, 1))
			if err != nil {
				return err
			}
			return cache.Close()
		})
		warm.Wait()
		check(a.engine.Close())
		a.wantHeld(0)
		cancel()
		calls.Wait()
		b.wantHeld(0)
	}
}

func TestSwitchRoleKeepsLinksAndMovesTheListener(t *testing.T) {
	prefill, decode := newPair(t)
	arrival := must(decode.tryExpect("r", prefill, 1))
	wantError(t, decode.engine.SwitchRole(kvcache.Prefill, kvcache.CloseListener()), kvcache.ErrBusy, `request "r"`)
	wantError(t, decode.engine.SwitchRole("prompt", kvcache.CloseListener()), kvcache.ErrRole)
	before := decode.engine.Self()
	check(decode.engine.SwitchRole(kvcache.Mixed))
	if decode.engine.Self().Addresses[0] != before.Addresses[0] {
		t.Error("the listener has moved")
	}
	must(writeAll(must(prefill.tryPush("r", decode, 1))).Wait(t.Context()))
	must(arrival.Wait(t.Context()))

	early := prefill.pushEarly("early", decode)
	check(decode.engine.SwitchRole(kvcache.Prefill, kvcache.CloseListener()))
	wantError(t, errorOf(early()), kvcache.ErrRole, "decode-0 is a prefill engine")
	check(prefill.engine.SwitchRole(kvcache.Decode, kvcache.CloseListener()))
	if len(decode.engine.Self().Addresses)+len(prefill.engine.Self().Addresses) > 0 {
		t.Error("a listener is still open")
	}
	decode.send(prefill, "r", []int{7}, []int{8}) // Over the link that they had.

	check(prefill.engine.SwitchRole(kvcache.Decode, kvcache.WithListen(loopback)))
	newRank(t, "prefill-1", kvcache.Prefill).send(prefill, "r", []int{1}, []int{2})
}

// slowListener is an endpoint that calls during while it moves its listener.
type slowListener struct {
	transport.Endpoint
	during func()
}

func (e slowListener) Listen(hostPort string) error {
	e.during()
	return e.Endpoint.Listen(hostPort)
}

func TestWorkThatSuitsBothRolesGoesOnDuringASwitch(t *testing.T) {
	mixed, decode := newRank(t, "mixed", kvcache.Mixed), newRank(t, "decode-0", kvcache.Decode)
	mixed.Endpoint = slowListener{mixed.Endpoint, func() {
		mixed.send(decode, "r", []int{1}, []int{2})
		wantError(t, errorOf(mixed.tryExpect("r", decode, 1)), kvcache.ErrRole)
	}}
	check(mixed.engine.SwitchRole(kvcache.Prefill, kvcache.WithListen(loopback)))
}
