package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/muster/muster/internal/link/calls"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/transport"
)

// maxAddress bounds the text of a published address, in bytes.
const maxAddress = 1024

// Errors of [Worker.Find], to be matched with [errors.Is].
var (
	// ErrNoPeer reports a role, instance or rank that the group does not have, or a role that names several spawns.
	ErrNoPeer = errors.New("no such peer")
	// ErrPeerEnded reports a peer that will not run again. It also matches [transport.ErrPeerLost].
	ErrPeerEnded = fmt.Errorf("%w for good", transport.ErrPeerLost)
)

var errClosed = fmt.Errorf("the worker is %w", transport.ErrClosed)

// A Peer names a worker of the same group or job, through all of its restarts. It is plain data, to be passed in messages.
type Peer struct {
	// Role is a role of the job. For actors it is the name of their spawn, if that
	// has one (client.WithName), and else their kind. Of several live spawns that go
	// by one kind, an actor finds its own, and to others they are [ErrNoPeer].
	Role string
	// Instance is 0 for an actor.
	Instance int
	Rank     int
}

// Ranks returns the peers of a role's instance, of so many ranks, in order.
func Ranks(role string, instance, size int) (peers []Peer) {
	for rank := range size {
		peers = append(peers, Peer{Role: role, Instance: instance, Rank: rank})
	}
	return peers
}

// String returns a text such as "decoder rank 1".
func (p Peer) String() string {
	if p.Instance != 0 {
		return fmt.Sprintf("%s instance %d rank %d", p.Role, p.Instance, p.Rank)
	}
	return fmt.Sprintf("%s rank %d", p.Role, p.Rank)
}

func (p Peer) check() error {
	if err := naming.Check(p.Role); err != nil {
		return fmt.Errorf("%w: its role: %w", ErrNoPeer, err)
	}
	if min(p.Instance, p.Rank) < 0 || max(p.Instance, p.Rank) > math.MaxInt32 {
		return fmt.Errorf("%w: its instance or rank is out of range", ErrNoPeer)
	}
	return nil
}

// Self returns what the worker's peers call it.
func (w *Worker) Self() Peer {
	return Peer{Role: cmp.Or(w.identity.Order.PublicName, w.Role()), Instance: w.Instance(), Rank: w.Rank()}
}

// Publish lets the worker's peers [Worker.Find] an address, such as an endpoint's,
// under a name. It needs no head. The address is withdrawn when withdraw is called,
// the worker is closed, or this process dies; ctx bounds only the call.
//
// A worker may have 64 addresses published. Of those with one name, peers get the latest.
func (w *Worker) Publish(ctx context.Context, name string, address transport.Address) (withdraw func(), err error) {
	if withdraw, err = w.publish(ctx, name, address); err != nil {
		return nil, fmt.Errorf("publish %q: %w", name, err)
	}
	return withdraw, nil
}

func (w *Worker) publish(ctx context.Context, name string, address transport.Address) (func(), error) {
	if err := naming.Check(name); err != nil {
		return nil, err
	} else if address.HostPort == "" {
		return nil, errors.New("the address has no host and port; publish one that listens")
	} else if size := len(address.HostPort) + len(address.Name); size > maxAddress {
		return nil, fmt.Errorf("the address is %d bytes long; the limit is %d", size, maxAddress)
	}
	withdraw, err := w.setting.Publish(ctx, name, &pb.Address{HostPort: address.HostPort, Name: calls.ValidText(address.Name), Generation: address.Generation})
	if err != nil {
		return nil, err
	}
	if withdraw, open := w.owner.Borrow(withdraw); open {
		return withdraw, nil
	}
	return nil, errClosed
}

// Find returns the address that a peer has published under a name. It waits while the
// peer starts, restarts, moves or has not published that; if ctx ends first, the error
// says which. It fails at once with [ErrNoPeer] or [ErrPeerEnded]. Actors exist from
// their Spawn on, so a constructor cannot wait for those of a later one.
//
// No address is cached: each call asks the peer's node. So when an address has stopped
// working, call Find again. While no head leads, it finds the peers that this worker has
// found before, and waits for the others.
func (w *Worker) Find(ctx context.Context, peer Peer, name string) (transport.Address, error) {
	address, err := w.find(ctx, peer, name)
	if err != nil {
		return transport.Address{}, fmt.Errorf("find %q of %v: %w", name, peer, err)
	}
	return transport.Address{HostPort: address.HostPort, Name: address.Name, Generation: address.Generation}, nil
}

func (w *Worker) find(ctx context.Context, peer Peer, name string) (*pb.Address, error) {
	if err := cmp.Or(peer.check(), naming.Check(name)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	end, _ := w.owner.Borrow(func() { cancel(errClosed) })
	defer end()

	seen, err := w.setting.Find(ctx, &pb.Peer{Role: peer.Role, Instance: uint32(peer.Instance), Rank: uint32(peer.Rank)}, name)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("%s (%w)", cmp.Or(seen.GetWaiting(), "the head, or its node, has not answered yet"), err)
	case err != nil:
		return nil, err
	case seen.GetAddress() != nil:
		return seen.GetAddress(), nil
	case seen.GetEnded() != "":
		return nil, fmt.Errorf("%w: %s", ErrPeerEnded, seen.GetEnded())
	}
	return nil, fmt.Errorf("%w: %s", ErrNoPeer, seen.GetAbsent())
}
