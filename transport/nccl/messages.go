package nccl

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl/internal/library"
)

func (g *group) Send(ctx context.Context, to int, tensors ...transport.Tensor) error {
	return g.Exchange(ctx, []transport.Message{{Rank: to, Tensors: tensors}}, nil)
}

func (g *group) Receive(ctx context.Context, from int, tensors ...transport.Tensor) error {
	return g.Exchange(ctx, nil, []transport.Message{{Rank: from, Tensors: tensors}})
}

func (g *group) Exchange(ctx context.Context, sends, receives []transport.Message) error {
	return g.run(ctx, func() error {
		p := &plan{group: g}
		out, err := p.addMessages(library.Send, sends)
		if err != nil {
			return g.fail(fmt.Errorf("send to %w", err))
		}
		in, err := p.addMessages(library.Receive, receives)
		if err != nil {
			return g.fail(fmt.Errorf("receive from %w", err))
		}
		if err := p.await(); err != nil {
			return err
		}
		onHost := func() error { return g.exchangeOnHost(out, in, receives) }
		if len(sends)+len(receives) > 1 {
			// Peers get to these messages at different times, so none may wait on the host for the rest.
			return g.onDevice(p.calls, onHost)
		}
		if err := onHost(); err != nil {
			return err
		}
		return g.onDevice(p.calls, nothing)
	})
}

// addMessages plans the tensors on the GPU, and returns the messages for the host group. In a
// checked group there is one for each, whose first tensor is the sender's claim.
func (p *plan) addMessages(function library.Function, messages []transport.Message) (rest []transport.Message, err error) {
	for _, m := range messages {
		tensors, err := p.add(library.Call{Function: function, Rank: m.Rank}, m.Tensors)
		if err != nil {
			return nil, fmt.Errorf("rank %d: %w", m.Rank, err)
		}
		if p.checked {
			data := make([]byte, binary.Size(claim{}))
			if function == library.Send {
				data = claimOf(m).bytes()
			}
			tensors = append([]transport.Tensor{onHost(data)}, tensors...)
		}
		if len(tensors) > 0 {
			rest = append(rest, transport.Message{Rank: m.Rank, Tensors: tensors})
		}
	}
	return rest, nil
}

func claimOf(m transport.Message) claim { return intent{"a message", m.Tensors}.claim() }

// exchangeOnHost moves the host group's messages, and holds the claims that come in to what is expected.
func (g *group) exchangeOnHost(out, in, expected []transport.Message) error {
	if len(out)+len(in) == 0 {
		return nil
	}
	if err := g.onHost(g.host.Exchange(g.life, out, in)); err != nil || !g.checked {
		return err
	}
	for i, m := range expected {
		if got, want := parseClaim(in[i].Tensors[0].Host), claimOf(m); got.Digest != want.Digest {
			return g.fail(fmt.Errorf("%w: it expects %v, but rank %d sends %v", transport.ErrDisagree, want, m.Rank, got))
		}
	}
	return nil
}
