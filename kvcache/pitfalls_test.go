package kvcache_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

// These are the things that go wrong for the users of other KV-cache engines. The seventh,
// a link-local GID, and the eighth, a bare ENOMEM, are tested in transport/internal/rdmabackend.

// A cable carries connections to a rank, until it is cut. It then drops their
// bytes and keeps them open, as a network does when a machine loses its power.
type cable struct {
	net.Listener
	cut atomic.Bool
}

// behindCable returns a rank that peers reach through a cable.
func behindCable(t *testing.T, config kvcache.Config) (*rank, *cable) {
	c, inner := &cable{Listener: must(net.Listen("tcp", loopback))}, must(net.Listen("tcp", loopback))
	var running sync.WaitGroup
	t.Cleanup(func() {
		c.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			near, err := c.Accept()
			if err != nil {
				return
			}
			far := must(net.Dial("tcp", inner.Addr().String()))
			context.AfterFunc(t.Context(), func() { _ = errors.Join(near.Close(), far.Close()) })
			running.Go(func() { c.carry(near, far) })
			running.Go(func() { c.carry(far, near) })
		}
	})
	return newRankWith(t, config, transport.Config{Listener: inner, Advertise: c.Addr().String()}), c
}

func (c *cable) carry(to io.Writer, from io.Reader) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if !c.cut.Load() {
			_, _ = to.Write(buffer[:n]) // The ranks see any failure for themselves.
		}
		if err != nil {
			return
		}
	}
}

// stallReads holds back the rank's reads until resume. They then go ahead even if they were canceled, as a NIC's do.
func (r *rank) stallReads() (stalled <-chan struct{}, resume func()) {
	reading, resumed := make(chan struct{}), make(chan struct{})
	arrive, resume := sync.OnceFunc(func() { close(reading) }), sync.OnceFunc(func() { close(resumed) })
	r.t.Cleanup(resume)
	r.aroundRead = func(ctx context.Context, read func(context.Context) error) error {
		arrive()
		<-resumed
		return read(context.WithoutCancel(ctx))
	}
	return reading, resume
}

func TestPitfall1APeerRestartsAndTheSurvivorGoesOn(t *testing.T) {
	for name, meet := range map[string]func(survivor, restarted *rank){
		"it dials":      func(survivor, restarted *rank) { must(restarted.engine.Link(t.Context(), peers(survivor)...)) },
		"it is dialled": func(survivor, restarted *rank) { must(survivor.engine.Link(t.Context(), peers(restarted)...)) },
	} {
		t.Run(name, func(t *testing.T) {
			decode := newRank(t, "decode-0", kvcache.Decode)
			old, cable := behindCable(t, kvcache.Config{Role: kvcache.Prefill, ID: "prefill-0"})
			arrival := must(decode.tryExpect("r", old, 1))
			must(old.tryPush("r", decode, 1))
			cable.cut.Store(true) // So the old link looks alive until its time-out.

			restarted := newRank(t, "prefill-0", kvcache.Prefill)
			meet(decode, restarted)
			wantError(t, errorOf(arrival.Wait(ended())), transport.ErrPeerLost, "prefill-0", "restarted")
			restarted.send(decode, "r", []int{5}, []int{1})
		})
	}
}

func TestPitfall2AFailedWriteFreesTheReceiversBlocks(t *testing.T) {
	prefill, decode := newPair(t)
	broken := errors.New("the NIC gave up")
	decode.aroundRead = func(context.Context, func(context.Context) error) error { return broken }
	arrival := must(decode.tryExpect("r", prefill, 1, 2))
	push := writeAll(must(prefill.tryPush("r", decode, 1, 2)))
	<-arrival.Done() // With no call of Wait.
	<-push.Done()
	decode.wantHeld(0)
	prefill.wantHeld(0)
	wantError(t, errorOf(arrival.Wait(t.Context())), broken, "prefill-0")
	wantError(t, errorOf(push.Wait(t.Context())), kvcache.ErrCanceled, "decode-0", "the NIC gave up")

	decode.aroundRead = nil
	prefill.send(decode, "r", []int{1, 2}, []int{1, 2})
}

func TestPitfall2ASilentPeersBlocksAreFreed(t *testing.T) {
	timeout := time.Second
	if testing.Short() {
		timeout = 5 * time.Second // An emulator may pause for that long.
	}
	decode := newRankWith(t, kvcache.Config{Role: kvcache.Decode, ID: "decode-0"}, transport.Config{Silence: timeout})
	prefill, cable := behindCable(t, kvcache.Config{Role: kvcache.Prefill, ID: "prefill-0"})
	arrival := must(decode.tryExpect("r", prefill, 1, 2))
	cable.cut.Store(true)
	<-arrival.Done()
	decode.wantHeld(0)
	wantError(t, errorOf(arrival.Wait(t.Context())), transport.ErrPeerLost, "prefill-0", "silent")
}

func TestPitfall3ADeadPeerDoesNotHoldUpTheHealthy(t *testing.T) {
	prefill, healthy := newPair(t)
	dead, cable := behindCable(t, kvcache.Config{Role: kvcache.Decode, ID: "dead"})
	must(prefill.engine.Link(t.Context(), peers(dead)...))
	var stuck []*kvcache.Departure
	for i := range 40 { // More layers than a link takes notices.
		id := string(rune('A' + i))
		must(dead.cache.Expect(t.Context(), request(id, byID(prefill), i)))
		stuck = append(stuck, must(prefill.tryPush(id, dead, i)))
	}
	cable.cut.Store(true)
	for _, push := range stuck {
		for layer := range geometry.Layers {
			check(push.Write(layer))
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	retry := inBackground(func() ([]kvcache.LinkStatus, error) {
		return prefill.engine.Link(ctx, kvcache.Peer{ID: "dead too", Addresses: dead.engine.Self().Addresses})
	})

	prefill.send(healthy, "r", []int{0, 63}, []int{1, 2})
	prefill.wantHeld(len(stuck)) // The healthy request did not wait for them to fail.
	cancel()
	wantError(t, errorOf(retry()), nil, "dead too")
}

func TestPitfall4OldRegionsAreRefusedAfterRemapOrUnregister(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*rank) error
		want   error
	}{
		"remap":      {func(r *rank) error { return r.engine.Remap(r.cache.Tensors()[1]) }, transport.ErrStale},
		"unregister": {func(r *rank) error { return r.cache.Close() }, kvcache.ErrCanceled},
	} {
		t.Run(name, func(t *testing.T) {
			prefill, decode := newPair(t)
			stalled, resume := decode.stallReads()
			stall, late := decode.aroundRead, make(chan error, 1)
			decode.aroundRead = func(ctx context.Context, read func(context.Context) error) error {
				late <- stall(ctx, read)
				return nil // The engine must not count on the transport to notice.
			}
			arrival := must(decode.tryExpect("r", prefill, 5))
			push := writeAll(must(prefill.tryPush("r", decode, 3)))
			<-stalled
			check(test.change(prefill))
			resume()
			wantError(t, <-late, transport.ErrStale)
			wantError(t, errorOf(arrival.Wait(t.Context())), test.want, "prefill-0 has "+name)
			wantError(t, errorOf(push.Wait(t.Context())), test.want)

			if decode.aroundRead = nil; name == "unregister" {
				wantError(t, errorOf(prefill.tryPush("r", decode, 3)), transport.ErrClosed, "unregistered")
				prefill.allocate(kvcache.FastDeploy(geometry, blocks))
			}
			prefill.send(decode, "r", []int{3}, []int{5})
		})
	}
}

func TestPitfall5NoSuccessBeforeTheReceiverHasTheData(t *testing.T) {
	prefill, decode := newPair(t)
	stalled, resume := decode.stallReads()
	arrival := must(decode.tryExpect("r", prefill, 5))
	push := writeAll(must(prefill.tryPush("r", decode, 3)))
	<-stalled
	decode.settle(prefill)
	prefill.settle(decode)
	decode.settle(prefill)
	prefill.wantHeld(1)
	decode.wantHeld(1)
	resume()
	must(push.Wait(t.Context()))
	decode.wantContents(prefill.contents(3), 5)
	must(arrival.Wait(t.Context()))
}

// A back end may go on writing until its Read returns, so Cancel must wait for that.
func TestPitfall6NoLateWriteLandsInReusedBlocks(t *testing.T) {
	prefill, decode := newPair(t)
	stalled, resume := decode.stallReads()
	arrival := must(decode.tryExpect("r", prefill, 5))
	push := must(prefill.tryPush("r", decode, 3))
	check(push.Write(0))
	<-stalled
	canceled := inBackground(func() (transport.Result, error) { return arrival.Wait(ended()) })
	wantError(t, errorOf(push.Wait(t.Context())), kvcache.ErrCanceled, "decode-0")
	wantError(t, errorOf(decode.tryExpect("next", prefill, 5)), kvcache.ErrBusy, "block 5")
	resume()
	wantError(t, errorOf(canceled()), kvcache.ErrCanceled)
	decode.wantHeld(0)

	// The same ID and block go to a new request, while an old push goes on writing.
	arrival = must(decode.tryExpect("r", prefill, 5))
	push = must(prefill.tryPush("r", decode, 3))
	arrival.Cancel()
	again := must(decode.tryExpect("r", prefill, 5))
	_, _ = push.Write(1), push.Write(2) // They fail only once prefill has heard.
	must(writeAll(must(prefill.tryPush("r", decode, 4))).Wait(t.Context()))
	must(again.Wait(t.Context()))
	wantError(t, errorOf(push.Wait(t.Context())), kvcache.ErrCanceled, "decode-0")
	decode.wantContents(prefill.contents(4), 5)
}

func TestPitfall9IPv6HostsKeepTheirBrackets(t *testing.T) {
	device := must(kvcache.ParseRankTable([]byte(`{"server_list": [{"device": [{"device_id": "0", "device_ip": "::1"}]}]}`)))[0]
	if got := device.HostPort(7); got != "[::1]:7" {
		t.Errorf("got %s", got)
	}
	wantError(t, errorOf(kvcache.New(kvcache.Config{Role: kvcache.Decode, ID: "d", Key: key, Listen: "::1:7"})), nil, "[host]:port")
	prefill := newRank(t, "prefill-0", kvcache.Prefill)
	bare := kvcache.Peer{ID: "d", Addresses: []transport.Address{{HostPort: "::1:7"}}}
	wantError(t, errorOf(prefill.engine.Link(t.Context(), bare)), nil, "[host]:port")

	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("the rest needs IPv6 on loopback:", err)
	}
	probe.Close()
	decode := newRankWith(t, kvcache.Config{Role: kvcache.Decode, ID: "decode-0", Listen: device.HostPort(0)}, transport.Config{})
	peer := decode.engine.Self()
	if peer.Addresses[0].Via = device.IP; !strings.HasPrefix(peer.Addresses[0].HostPort, "[::1]:") {
		t.Errorf("it listens at %s", peer.Addresses[0].HostPort)
	}
	must(prefill.engine.Link(t.Context(), peer))
	prefill.send(decode, "r", []int{1}, []int{2})
}

func TestPitfall10APortIsHeldFromTheMomentItIsChosen(t *testing.T) {
	engine := start(kvcache.Config{Role: kvcache.Decode, ID: "decode", Listen: loopback, Key: key, Options: backend()})
	defer engine.Close()
	wantHeld := func() string {
		t.Helper()
		hostPort := engine.Self().Addresses[0].HostPort
		wantError(t, errorOf(net.Listen("tcp", hostPort)), syscall.EADDRINUSE)
		return hostPort
	}
	wantHeld()
	check(engine.SwitchRole(kvcache.Mixed, kvcache.WithListen(loopback)))
	moved := wantHeld()
	check(engine.SwitchRole(kvcache.Mixed, kvcache.WithListen(strings.Replace(moved, "127.0.0.1", "localhost", 1)))) // It is there already.

	taken := must(net.Listen("tcp", loopback))
	defer taken.Close()
	wantError(t, engine.SwitchRole(kvcache.Prefill, kvcache.WithListen(taken.Addr().String())), syscall.EADDRINUSE)
	if wantHeld() != moved || engine.Role() != kvcache.Mixed {
		t.Error("a switch that failed has changed the engine")
	}
}

func TestPitfall11MoreRanksThanHeadsGetTheRightHead(t *testing.T) {
	prefill, decode := newInstance(t, kvcache.Prefill, 1)[0], newInstance(t, kvcache.Decode, 4)
	var arrivals []*kvcache.Arrival
	for _, r := range decode {
		arrivals = append(arrivals, must(r.tryExpect("r", prefill, 5)))
	}
	must(writeAll(must(prefill.cache.Push(t.Context(), request("r", peers(decode...), 3)))).Wait(t.Context()))
	for rank, head := range []int{0, 0, 1, 1} {
		must(arrivals[rank].Wait(t.Context()))
		_, all := prefill.cache.Block(2, 3)
		if _, got := decode[rank].cache.Block(2, 5); !bytes.Equal(got, all[head*blockSize/2:][:blockSize/2]) {
			t.Errorf("rank %d does not have head %d", rank, head)
		}
	}
}

func TestPitfall11ARequestWithOnlySomeOfItsHeadsIsNeverWhole(t *testing.T) {
	prefill, decode := newInstance(t, kvcache.Prefill, 2), newRank(t, "decode-0", kvcache.Decode)
	decode.forbidReads()

	// Decode takes one rank of two for the whole instance.
	arrival := must(decode.tryExpect("r", prefill[0], 5))
	wantError(t, errorOf(prefill[0].tryPush("r", decode, 3)), kvcache.ErrMismatch, "rank 0 of 1 Peers", "rank 0 of TP 2")
	wantError(t, errorOf(arrival.Wait(t.Context())), kvcache.ErrMismatch)

	// One rank of two never pushes.
	arrival = must(decode.cache.Expect(t.Context(), request("r", peers(prefill...), 5)))
	push := writeAll(must(prefill[0].tryPush("r", decode, 3)))
	prefill[0].settle(decode)
	wantError(t, errorOf(arrival.Wait(ended())), kvcache.ErrCanceled, "prefill-1", "to push it")
	wantError(t, errorOf(push.Wait(t.Context())), kvcache.ErrCanceled)
}
