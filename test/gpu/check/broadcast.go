package main

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"os"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/testkit/nccltest"
	"github.com/muster/muster/transport/nccl"
)

//go:embed torch_broadcast.py
var torchBroadcast string

func (m *machine) broadcastRate(ctx context.Context) {
	const name = "NCCL broadcast"
	if m.noNCCL != nil {
		m.add(notRun, name, "no NCCL")
		return
	}
	m.run(ctx, name, m.broadcasts)
	if m.python.Unfit != "" {
		m.add(notRun, "  beside torch's", m.python.Unfit)
	}
}

func (m *machine) broadcasts(ctx context.Context) (_ string, err error) {
	gpus, err := cuda.Count()
	if err != nil {
		return "", err
	}
	plan := broadcast{size: payload(m.doubles), shared: gpus == 1, backend: "nccl", library: os.Getenv(nccl.LibraryVariable)}
	withTorch := m.python.Unfit == ""
	if withTorch {
		plan.library, plan.exact = m.python.Library, true
	}
	// Muster's ranks and torch's use different keys of the one store.
	server, err := listenStore()
	if err != nil {
		return "", err
	}
	defer server.Close()
	plan.master = server.Addr().String()
	children := newFamily(ctx)
	defer func() { err = children.end(err) }()

	muster, err := plan.start(children, "Muster", m.program, "-serve", rankRole)
	if err != nil {
		return "", err
	}
	torch := rival{name: "torch " + m.python.Torch}
	if withTorch {
		if torch.side, err = plan.start(children, "torch", m.interpreter, "-c", torchBroadcast); err != nil {
			return "", err
		}
	}
	figures, err := m.compare(ctx, muster, torch)
	place := "on two GPUs, by the path that NCCL picks"
	if plan.shared {
		place = "that share one GPU, through loopback sockets"
	}
	return lines(figures, "over nccl, between two processes "+place, "with "+plan.library), err
}

// A broadcast is the work that Muster's ranks and torch's are both given, and what must carry it.
type broadcast struct {
	size                     int64
	master, backend, library string
	// exact is set if library is a path as the kernel spells it, which each rank must then have mapped.
	exact bool
	// shared puts both ranks on the first GPU.
	shared bool
}

// start forms a group of two processes. A sample of it lasts as long as the call of the slower rank.
func (b broadcast) start(children *family, owner, program string, args ...string) (side, error) {
	var ranks [2]*child
	var seats [2]seat
	key := newKey()
	for rank := range ranks {
		seats[rank] = seat{Rank: rank, GPU: rank, Size: b.size, Master: b.master, Library: b.library, Key: key}
		var variables []string
		if b.shared {
			seats[rank].GPU, variables = 0, nccltest.Env(rank)
		}
		var err error
		if ranks[rank], err = children.start(fmt.Sprintf("%s's rank %d", owner, rank), variables, program, args...); err != nil {
			return nil, err
		}
	}
	err := together(children, func(rank int) error {
		var got carrier
		if err := ranks[rank].ask(seats[rank], &got); err != nil {
			return err
		}
		if got.Backend != b.backend || b.exact && got.Library != b.library {
			return fmt.Errorf("%s runs on %s with %q, in place of %s with %q", ranks[rank].name, got.Backend, got.Library, b.backend, b.library)
		}
		return nil
	})
	return func(_ context.Context, round int) (float64, error) {
		var seconds [2]float64
		err := together(children, func(rank int) error { return ranks[rank].ask(round, &seconds[rank]) })
		return float64(b.size) / 1e9 / max(seconds[0], seconds[1]), err
	}, err
}

// together calls do for both ranks at once. The first failure stops the children, since the other rank would wait for ever.
func together(children *family, do func(rank int) error) error {
	outcomes := make(chan error, 2)
	for rank := range 2 {
		go func() { outcomes <- do(rank) }()
	}
	first := <-outcomes
	if first != nil {
		children.stop()
	}
	return cmp.Or(first, <-outcomes)
}
