//go:build torch

package sglang_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/store"
	"github.com/muster/muster/weights"
	"github.com/muster/muster/weights/sglang"
)

const update = "update_weights_from_distributed"

// tryToConnect has the model go in three buckets by default: the first tensor, the small ones, and the last.
func tryToConnect(t *testing.T, config sglang.UpdateConfig, to ...standIn) (*sglang.Updater, error) {
	config.GPU, config.Listen, config.BucketSize = new(0), cmp.Or(config.Listen, "127.0.0.1:0"), cmp.Or(config.BucketSize, 4096)
	for _, s := range to {
		config.To = append(config.To, s.Instance)
	}
	return sglang.Connect(bounded(t), config)
}

func connect(t *testing.T, config sglang.UpdateConfig, to ...standIn) *sglang.Updater {
	t.Helper()
	updater, err := tryToConnect(t, config, to...)
	ok(t, err)
	t.Cleanup(func() { ok(t, updater.Disconnect(bounded(t))) })
	return updater
}

func push(t *testing.T, updater *sglang.Updater, version string, tensors []weights.Tensor) error {
	_, err := updater.Push(bounded(t), sglang.PushConfig{Version: version}, tensors)
	return err
}

// holds wants an instance to serve a version, each rank with its rows.
func holds(t *testing.T, s standIn, version string, tensors []weights.Tensor) {
	t.Helper()
	now := s.state(t)
	if now.Version != version || now.Paused {
		t.Errorf("the instance is at %q, paused: %t; want it to serve %q", now.Version, now.Paused, version)
	}
	for rank := range s.TP {
		for _, tensor := range tensors {
			want := tensor.Host
			if part := len(want) / s.TP; len(tensor.Shape) == 2 {
				want = want[rank*part:][:part]
			}
			if !bytes.Equal(now.Ranks[rank].Weights[tensor.Name], want) {
				t.Errorf("%s of %q differs on rank %d", tensor.Name, version, rank)
			}
		}
	}
}

func hasNoGroup(t *testing.T, s standIn) {
	t.Helper()
	for rank, now := range s.state(t).Ranks {
		if len(now.Groups) > 0 {
			t.Errorf("rank %d still has %v", rank, now.Groups)
		}
	}
}

// admits sends a store VALIDATE and a PING from a host, and reports whether it answers.
func admits(t *testing.T, address, host string) bool {
	connection, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(host)}}).Dial("tcp", address)
	ok(t, err)
	defer connection.Close()
	_, _ = connection.Write([]byte("\x00\xce\xf7\x85\x3c\x0dping")) // The read tells.
	_, err = io.ReadFull(connection, make([]byte, 4))
	return err == nil
}

func TestPush(t *testing.T) {
	pair, lone := serve(t, standIn{TP: 2, GPU: 1, AdminKey: "admin"}), serve(t, standIn{TP: 1, GPU: 3})

	t.Run("versions go over one group to two TP sizes", func(t *testing.T) {
		updater := connect(t, sglang.UpdateConfig{}, pair, lone)
		first, second := random(t, 1), random(t, 1)
		ok(t, push(t, updater, "from the device", onGPU(t, 0, first)))
		holds(t, pair, "from the device", first)
		holds(t, lone, "from the device", first)

		fails(t, push(t, updater, "", second), nil, "needs a name")
		fails(t, push(t, updater, "bad", onGPU(t, 1, second[1:])), nil, "on GPU 1")
		shard := second[1]
		shard.Shards = []weights.Shard{{}}
		fails(t, push(t, updater, "bad", []weights.Tensor{shard}), nil, "only whole tensors")

		ok(t, push(t, updater, "from the host", second))
		holds(t, pair, "from the host", second)
		holds(t, lone, "from the host", second)

		ok(t, updater.Disconnect(bounded(t)))
		hasNoGroup(t, pair)
		hasNoGroup(t, lone)
		fails(t, push(t, updater, "late", second), transport.ErrClosed, "")
		once := "pause_generation begin_weight_update " + strings.Repeat(update+" ", 3) + "end_weight_update update_weight_version flush_cache continue_generation "
		if got, want := strings.Join(pair.state(t).routes(), " "), "init_weights_update_group "+once+once+"destroy_weights_update_group"; got != want {
			t.Errorf("the instance got\n%s; want\n%s", got, want)
		}
	})

	for _, bucket := range []int64{1, 1 << 30} {
		t.Run(fmt.Sprint("host and device tensors mix in buckets of ", bucket), func(t *testing.T) {
			version, updater := random(t, 1), connect(t, sglang.UpdateConfig{BucketSize: bucket}, pair)
			mixed := slices.Concat(version[:2], onGPU(t, 0, version[2:5]), version[5:])
			ok(t, push(t, updater, "small", mixed[1:])) // The next needs a larger buffer.
			ok(t, push(t, updater, "mixed", mixed))
			holds(t, pair, "mixed", version)
		})
	}

	for pause, want := range map[sglang.Pause]string{
		sglang.RetractRequests: "retract begin_weight_update " + update + " end_weight_update update_weight_version flush_cache continue_generation",
		sglang.HoldRequests:    "in_place begin_weight_update " + update + " end_weight_update update_weight_version continue_generation",
		sglang.CallerPauses:    "begin_weight_update " + update + " end_weight_update update_weight_version",
	} {
		t.Run("pause "+string(pause), func(t *testing.T) {
			updater := connect(t, sglang.UpdateConfig{Pause: pause}, lone)
			before := len(lone.state(t).Calls)
			ok(t, push(t, updater, "any", random(t, 1)[1:2]))
			var got []string
			for _, call := range lone.state(t).Calls[before:] {
				mode, _ := call.Request["mode"].(string)
				if got = append(got, cmp.Or(mode, call.Route)); call.Route == update && call.Request["flush_cache"] != false {
					t.Errorf("an update flushes: %v", call.Request)
				}
			}
			if strings.Join(got, " ") != want {
				t.Errorf("the instance got %v; want %s", got, want)
			}
		})
	}

	t.Run("nothing pauses before the device work is done", func(t *testing.T) {
		updater, stream := connect(t, sglang.UpdateConfig{}, lone), cudatest.Stream(t, cudatest.Open(t, 0))
		version := random(t, 1)[1:]
		tensors := onGPU(t, 0, version)
		ok(t, push(t, updater, "before", tensors))
		release := cudatest.Hold(t, stream.After())
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		_, err := updater.Push(ctx, sglang.PushConfig{Version: "held", After: stream.After()}, tensors)
		fails(t, err, context.DeadlineExceeded, "")
		holds(t, lone, "before", version)
		release()
		_, err = updater.Push(bounded(t), sglang.PushConfig{Version: "after", After: stream.After()}, tensors)
		ok(t, err)
	})

	t.Run("the store admits only the instances' hosts", func(t *testing.T) {
		listen := fmt.Sprint("127.0.0.2:", newPort())
		connect(t, sglang.UpdateConfig{Listen: listen, StoreAllow: []netip.Prefix{netip.MustParsePrefix("127.0.0.3/32")}}, lone)
		if !admits(t, listen, "127.0.0.3") || admits(t, listen, "127.0.0.4") {
			t.Error("it does not go by StoreAllow")
		}
		// The port is still free at another address.
		other, err := store.Listen(strings.Replace(listen, ".2:", ".5:", 1), store.Config{Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.5/32")}})
		ok(t, err)
		other.Close()
	})

	t.Run("a host that is turned away while the group forms is named", func(t *testing.T) {
		lone.fault(t, "stall", "init_weights_update_group")
		config := sglang.UpdateConfig{Listen: fmt.Sprint("127.0.0.1:", newPort())}
		connecting := func() error { _, err := tryToConnect(t, config, lone); return err }
		fails(t, lone.onStall(t, connecting, func() { admits(t, config.Listen, "127.0.0.4") }), nil, "turned away 127.0.0.4")
	})

	t.Run("a missing key is refused", func(t *testing.T) {
		keyless := pair
		keyless.Instance.AdminKey = ""
		_, err := tryToConnect(t, sglang.UpdateConfig{}, keyless)
		fails(t, err, sglang.ErrRefused, "status 401")
	})

	t.Run("a refusal to begin is no half update", func(t *testing.T) {
		pair.fault(t, "refuse", "begin_weight_update")
		err := push(t, connect(t, sglang.UpdateConfig{}, pair), "refused", random(t, 1))
		if fails(t, err, sglang.ErrRefused, "told to refuse"); errors.Is(err, sglang.ErrHalfUpdated) {
			t.Error(err)
		}
	})

	t.Run("a refusal ends a broadcast that waits", func(t *testing.T) {
		updater := connect(t, sglang.UpdateConfig{}, pair)
		ok(t, push(t, updater, "taken", random(t, 1)))
		pair.fault(t, "refuse", update)
		fails(t, push(t, updater, "refused", random(t, 1)), sglang.ErrRefused, pair.URL+": /"+update+": refused with status 400: stand-in: told to refuse")
		ok(t, updater.Disconnect(bounded(t)))
		hasNoGroup(t, pair)
	})

	t.Run("a context and Close each end a broadcast that waits", func(t *testing.T) {
		lone.fault(t, "stall", update)
		ctx, cancel := context.WithCancel(bounded(t))
		updater, version := connect(t, sglang.UpdateConfig{}, lone), random(t, 1)
		pushing := func() error { _, err := updater.Push(ctx, sglang.PushConfig{Version: "stalled"}, version); return err }
		fails(t, lone.onStall(t, pushing, cancel), context.Canceled, "half updated")

		ctx, updater = bounded(t), connect(t, sglang.UpdateConfig{}, lone)
		fails(t, lone.onStall(t, pushing, func() { ok(t, updater.Disconnect(ctx)) }), transport.ErrClosed, "half updated")
	})

	t.Run("a half update stays paused until it is made whole", func(t *testing.T) {
		updater, version := connect(t, sglang.UpdateConfig{}, pair), random(t, 1)
		version[6].Name = "unknown"
		fails(t, push(t, updater, "torn", version), sglang.ErrHalfUpdated, "the model has no unknown")
		if now := pair.state(t); !now.Paused || now.Version != "incomplete:torn" {
			t.Errorf("the instance is at %q, paused: %t", now.Version, now.Paused)
		}
		fails(t, newReplica(t, pair).withPeers(t).load(t)[0].err, sglang.ErrHalfUpdated, "incomplete:torn")
		version = random(t, 1)
		fails(t, push(t, updater, "whole", version), sglang.ErrHalfUpdated, "connect again")
		ok(t, push(t, connect(t, sglang.UpdateConfig{}, pair), "whole", version))
		holds(t, pair, "whole", version)
	})

	t.Run("an instance dies midway, and another goes on without it", func(t *testing.T) {
		both, version := connect(t, sglang.UpdateConfig{}, pair, lone), random(t, 1)
		lone.tell(t, "die", `{"rank": 0, "after": 2}`)
		err := push(t, connect(t, sglang.UpdateConfig{}, lone), "lost", version)
		fails(t, err, sglang.ErrHalfUpdated, lone.URL)
		fails(t, err, transport.ErrPeerLost, "")

		fails(t, push(t, both, "late", version), transport.ErrPeerLost, lone.URL+": /pause_generation")
		ok(t, push(t, connect(t, sglang.UpdateConfig{}, pair), "again", version))
		holds(t, pair, "again", version)
	})

	t.Run("a rank other than the first dies midway", func(t *testing.T) {
		pair.tell(t, "die", `{"rank": 1, "after": 2}`)
		fails(t, push(t, connect(t, sglang.UpdateConfig{}, pair), "lost", random(t, 1)), sglang.ErrHalfUpdated, "peer lost")
	})
}

func TestPushToAnInstanceThatJoinsNCCLAtOnce(t *testing.T) {
	eager, version := serve(t, standIn{TP: 1, GPU: 1, Eager: true}), random(t, 1)[1:]
	ok(t, push(t, connect(t, sglang.UpdateConfig{}, eager), "1", version))
	holds(t, eager, "1", version)
}
