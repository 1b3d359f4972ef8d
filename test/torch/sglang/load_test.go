//go:build torch

package sglang_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/weights"
	"github.com/muster/muster/weights/sglang"
)

// A newcomer is one of two TP ranks that load, on the GPU of its number.
type newcomer struct {
	sglang.LoadConfig
	tensors []weights.Tensor
	loaded  sglang.Result
	err     error
}

type replica [2]newcomer

func (r *replica) each(do func(int, *newcomer)) {
	var ranks sync.WaitGroup
	for rank := range r {
		ranks.Go(func() { do(rank, &r[rank]) })
	}
	ranks.Wait()
}

func newReplica(t *testing.T, from standIn) *replica {
	r, ports := new(replica), []int{newPort(), newPort()}
	for rank := range r {
		r[rank].LoadConfig = sglang.LoadConfig{From: from.Instance, Ports: ports, Rank: new(rank), GPU: new(rank)}
		r[rank].tensors = onGPU(t, rank, random(t, 2))
	}
	return r
}

func (r *replica) withPeers(t *testing.T) *replica {
	ctx, master := bounded(t), fmt.Sprint("127.0.0.1:", newPort())
	r.each(func(rank int, n *newcomer) {
		n.Among, n.err = collective.Join(ctx, collective.Config{
			Master: master, Address: "127.0.0.1", Rank: rank, Size: 2, HostStore: rank == 0, Key: bytes.Repeat([]byte("k"), 32),
		})
	})
	ok(t, errors.Join(r[0].err, r[1].err))
	t.Cleanup(func() { r.each(func(_ int, n *newcomer) { n.Among.Close() }) })
	return r
}

func (r *replica) load(t *testing.T) *replica {
	ctx := bounded(t)
	r.each(func(_ int, n *newcomer) { n.loaded, n.err = sglang.Load(ctx, n.LoadConfig, n.tensors) })
	return r
}

func (r *replica) mirrors(t *testing.T, from standIn, verified ...bool) {
	t.Helper()
	ok(t, errors.Join(r[0].err, r[1].err))
	now := from.state(t)
	for rank, n := range r {
		var size int64
		for _, tensor := range n.tensors {
			if size += tensor.Device.Size; tensor.Device.Size > 0 && !bytes.Equal(cudatest.Read(t, *tensor.Device), now.Ranks[rank].Weights[tensor.Name]) {
				t.Errorf("%s differs on rank %d", tensor.Name, rank)
			}
		}
		if n.loaded.Verified != verified[rank] || n.loaded.Bytes != size || n.loaded.Backend != "nccl" || len(now.Ranks[rank].Groups) > 0 {
			t.Errorf("rank %d got %#v, and left the groups %v", rank, n.loaded, now.Ranks[rank].Groups)
		}
	}
}

func TestLoad(t *testing.T) {
	const form, send = "init_weights_send_group_for_remote_instance", "send_weights_to_remote_instance"
	source := serve(t, standIn{TP: 2, GPU: 2, APIKey: "user", AdminKey: "admin"})

	t.Run("rank to rank, verified", func(t *testing.T) {
		r := newReplica(t, source).withPeers(t).load(t)
		r.mirrors(t, source, true, true)
		ports := fmt.Sprint(r[0].Ports[0], ",", r[0].Ports[1])
		want := "[{weights_checker map[action:raw_checksum selector:target]} " +
			"{" + form + " map[backend:nccl group_name:send_weights_127.0.0.1 group_rank:0 master_address:127.0.0.1 ports:" + ports + " world_size:2]} " +
			"{" + send + " map[group_name:send_weights_127.0.0.1 master_address:127.0.0.1 ports:" + ports + "]}]"
		if got := fmt.Sprint(source.state(t).Calls); got != want || r[1].loaded.Version != "default" {
			t.Errorf("got version %q after\n%s; want\n%s", r[1].loaded.Version, got, want)
		}
		ok(t, errors.Join(r[0].Among.Err(), r[1].Among.Err()))
	})
	t.Run("without peers only rank 0 verifies", func(t *testing.T) {
		newReplica(t, source).load(t).mirrors(t, source, true, false)
	})
	t.Run("without checksums", func(t *testing.T) {
		source.fault(t, "refuse", "weights_checker")
		r := newReplica(t, source).withPeers(t)
		r[0].SkipChecksums = true
		r.load(t).mirrors(t, source, false, false)
	})

	for name, c := range map[string]struct {
		spoil func(*newcomer)
		kind  error
		words string
	}{
		"another order":   {func(n *newcomer) { slices.Reverse(n.tensors) }, weights.ErrMismatch, `"lm_head.weight" stands where`},
		"other ports":     {func(n *newcomer) { n.Ports = []int{newPort(), newPort()} }, transport.ErrDisagree, "on rank 0"},
		"another rank":    {func(n *newcomer) { n.Rank = new(0) }, nil, "in Among it is rank 1"},
		"no NCCL":         {func(n *newcomer) { n.Library = "/absent/libnccl.so.2" }, nil, "load NCCL"},
		"a stray pointer": {func(n *newcomer) { n.tensors[1].Device.Pointer = 8 }, nil, "up_proj"},
	} {
		t.Run(name+" on rank 1 stops both before the instance waits", func(t *testing.T) {
			before := len(source.state(t).Calls)
			r := newReplica(t, source).withPeers(t)
			c.spoil(&r[1])
			r.load(t)
			fails(t, r[1].err, c.kind, c.words)
			fails(t, r[0].err, transport.ErrAborted, c.words)
			if routes := source.state(t).routes()[before:]; slices.Contains(routes, form) {
				t.Errorf("the instance got %v", routes)
			}
		})
	}

	t.Run("other bytes are found out", func(t *testing.T) {
		r := newReplica(t, source).withPeers(t)
		r[1].tensors[6].Device.Pointer = r[1].tensors[7].Device.Pointer // So the last lands on it.
		r.load(t)
		fails(t, r[1].err, weights.ErrChecksum, "model.norm.weight")
		fails(t, r[0].err, transport.ErrAborted, "model.norm.weight")
	})
	t.Run("a version that changes meanwhile is refused", func(t *testing.T) {
		source.fault(t, "change", send)
		fails(t, newReplica(t, source).withPeers(t).load(t)[0].err, weights.ErrRetired, `from "default" to "changed"`)
	})
	for _, route := range []string{form, send} {
		t.Run("a refusal of "+route+" ends both ranks", func(t *testing.T) {
			source.fault(t, "refuse", route)
			r := newReplica(t, source).withPeers(t).load(t)
			fails(t, r[0].err, sglang.ErrRefused, "told to refuse "+route)
			fails(t, r[1].err, transport.ErrAborted, "told to refuse "+route)
		})
	}
	t.Run("the instance dies midway", func(t *testing.T) {
		source.tell(t, "die", `{"rank": 0, "after": 2}`)
		r := newReplica(t, source).withPeers(t).load(t)
		fails(t, r[0].err, transport.ErrPeerLost, send)
		fails(t, r[1].err, transport.ErrAborted, send)
	})
}

func TestARankWithoutPeersNoticesThatItsSenderDied(t *testing.T) {
	source := serve(t, standIn{TP: 2, GPU: 2})
	source.tell(t, "die", `{"rank": 1, "after": 2}`)
	fails(t, newReplica(t, source).load(t)[1].err, transport.ErrPeerLost, "model.layers.0.scale")
}

func TestAnOldInstanceOverIPv6(t *testing.T) {
	old := serve(t, standIn{Host: "::1", TP: 2, GPU: 2, Old: true, APIKey: "only"})
	version := random(t, 1)
	updater := connect(t, sglang.UpdateConfig{Listen: "[::1]:0"}, old)
	ok(t, push(t, updater, "new", version))
	ok(t, updater.Disconnect(bounded(t)))
	holds(t, old, "new", version)
	newReplica(t, old).withPeers(t).load(t).mirrors(t, old, false, false)

	// A list that ends early leaves the instance in a broadcast.
	short := newReplica(t, old).withPeers(t)
	short[0].tensors, short[0].Timeout = short[0].tensors[:2], time.Second
	short.load(t)
	fails(t, short[0].err, context.DeadlineExceeded, "Timeout of 1s")
	fails(t, short[1].err, transport.ErrAborted, "Timeout of 1s")
}
