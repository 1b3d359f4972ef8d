//go:build nccl

package nccl_test

import (
	"context"
	"slices"
	"testing"

	"github.com/muster/muster/internal/testkit/nccltest"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/nccl"
	"github.com/muster/muster/transport/store"
)

func TestForeignGroupsMeetAtTheirKeys(t *testing.T) {
	nccltest.Run(t, 2, func(t *testing.T, config collective.Config) {
		client := dial(t, config.Master)
		for _, kind := range []struct {
			join    joiner
			foreign nccl.Foreign
			key     string
		}{
			{nccl.JoinTorch, nccl.Foreign{}, "default_pg/0//cuda//0"},
			{nccl.JoinTorch, nccl.Foreign{Group: "G"}, "G/G//cuda//0"},
			{nccl.JoinTorch, nccl.Foreign{Key: "default_pg/0//1//cuda//0"}, "default_pg/0//1//cuda//0"},
			{nccl.JoinVLLM, nccl.Foreign{}, "broadcast_from/0/0"},
		} {
			kind.foreign.Rank, kind.foreign.Size = config.Rank, config.Size
			tensor := onGPU(t, byte(5+config.Rank))
			group, err := kind.join(t.Context(), client, kind.foreign, nccl.Options{})
			must(t, err)
			must(t, group.Broadcast(t.Context(), 1, tensor))
			holds(t, tensor, 6)
			keys, err := client.Keys(t.Context())
			if must(t, err); !slices.Contains(keys, kind.key) {
				t.Errorf("the store has the keys %q, and not %q", keys, kind.key)
			}
			must(t, group.Barrier(t.Context()))
			must(t, group.Close())
			refused(t, group.Barrier(t.Context()), transport.ErrClosed)
		}
	})
}

type joiner func(context.Context, *store.Client, nccl.Foreign, nccl.Options) (transport.Group, error)
