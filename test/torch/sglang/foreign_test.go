//go:build torch

package sglang_test

import (
	"context"
	"fmt"
	"net/netip"
	"strconv"
	"testing"

	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl"
	"github.com/muster/muster/transport/store"
)

func TestAGoRankJoinsTheGroupsOfOthers(t *testing.T) {
	joins := map[string]func(context.Context, *store.Client, nccl.Foreign, nccl.Options) (transport.Group, error){"torch": nccl.JoinTorch, "vllm": nccl.JoinVLLM}
	for kind, join := range joins {
		for rank := range 2 { // Rank 0 writes the id, and rank 1 reads it.
			t.Run(fmt.Sprint(kind, " as rank ", rank), func(t *testing.T) {
				ctx, port := bounded(t), strconv.Itoa(newPort())
				if rank == 0 {
					host, err := store.Listen("127.0.0.1:"+port, store.Config{Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}})
					ok(t, err)
					defer host.Close()
				}
				theirs := script(t, "peer.py", kind, strconv.Itoa(1-rank), port)
				client, err := store.Dial(ctx, "127.0.0.1:"+port)
				ok(t, err)
				defer client.Close()
				ok(t, client.Join(ctx))
				group, err := join(ctx, client, nccl.Foreign{Rank: rank, Size: 2}, nccl.Options{})
				ok(t, err)
				defer group.Close()

				gpu := cudatest.Open(t, 0)
				numbers, greeting := cudatest.Alloc(t, gpu, 12), cudatest.Alloc(t, gpu, 5)
				cudatest.Write(t, numbers, []byte{10, 0, 0, 0, 20, 0, 0, 0, 30, 0, 0, 0})
				ok(t, group.AllReduce(ctx, transport.Sum, transport.Tensor{Memory: transport.Memory{Device: &numbers}, DType: transport.I32}))
				ok(t, group.Broadcast(ctx, 1-rank, transport.Tensor{Memory: transport.Memory{Device: &greeting}, DType: transport.U8}))
				got := fmt.Sprintf("%d %s; %s", cudatest.Read(t, numbers), cudatest.Read(t, greeting), theirs())
				if want := "[11 0 0 0 21 0 0 0 31 0 0 0] hello; 11 21 31"; got != want {
					t.Errorf("got %s; want %s", got, want)
				}
			})
		}
	}
}
