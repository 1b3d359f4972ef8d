package collective_test

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
)

func TestASendFailsIfItsReceiveDid(t *testing.T) {
	t.Parallel()
	groups := joinAll(t, configs(hostStore(t), 2))
	var receiving sync.WaitGroup
	receiving.Go(func() { wantError(t, groups[1].Receive(t.Context(), 0, bytesOf(0)), transport.ErrClosed, "rank 1") })
	awaitProbe(groups[1], 1)
	check(t, groups[1].Close())
	receiving.Wait()
	wantError(t, groups[0].Send(t.Context(), 1, bytesOf(7)), transport.ErrPeerLost, "it has closed the group")
}

func TestAnExchangeRefusesToReceiveIntoWhatItSends(t *testing.T) {
	t.Parallel()
	groups := joinAll(t, configs(hostStore(t), 2))
	for _, shift := range []int{4, 3} {
		for _, err := range each(2, func(rank int) error {
			memory := make([]byte, 8)
			sent := transport.Message{Rank: 1 - rank, Tensors: []transport.Tensor{bytesOf(memory[:4]...), bytesOf(memory[1:2]...)}}
			received := transport.Message{Rank: 1 - rank, Tensors: []transport.Tensor{bytesOf(memory[shift:][:4]...), bytesOf(0)}}
			return groups[rank].Exchange(t.Context(), []transport.Message{sent}, []transport.Message{received})
		}) {
			if shift == 4 {
				check(t, err)
			} else {
				wantError(t, err, transport.ErrAborted, "overlaps one that it sends")
			}
		}
	}
}

// dialsAsTCP is a double of an endpoint whose own links claim to be tcp. Its peer sees shm,
// as when two ranks dial each other at once, and shm fails on one of the two links.
type dialsAsTCP struct{ transport.Endpoint }

func (e dialsAsTCP) Dial(ctx context.Context, peer transport.Address, service string) (transport.Link, error) {
	link, err := e.Endpoint.Dial(ctx, peer, service)
	return claimsTCP{link}, err
}

type claimsTCP struct{ transport.Link }

func (claimsTCP) Backend() string { return "tcp" }

func TestRanksThatSeeDifferentBackEndsMoveTheRightBytes(t *testing.T) {
	t.Parallel()
	endpoints, leader := listening(t, 2)
	check(t, errors.Join(each(2, func(rank int) error {
		g, err := collective.Form(t.Context(), dialsAsTCP{endpoints[rank]}, collective.Roster{Rank: rank, Size: 2, Leader: leader})
		if err != nil {
			return err
		}
		defer g.Close()
		const length = 2 * collective.MaxSmall
		sent, received := bytes.Repeat([]byte{byte(1 + rank)}, length), make([]byte, length)
		err = g.Exchange(t.Context(), []transport.Message{{Rank: 1 - rank, Tensors: []transport.Tensor{bytesOf(sent...)}}},
			[]transport.Message{{Rank: 1 - rank, Tensors: []transport.Tensor{bytesOf(received...)}}})
		if bytes.Count(received, []byte{byte(2 - rank)}) != length {
			t.Errorf("rank %d has wrong bytes, and the error %v", rank, err)
		}
		return err
	})...))
}
