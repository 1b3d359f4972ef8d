//go:build linux

package party

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/weights"
)

// WeightsSetup says what a party of a weight update is. The publishers have the first ranks.
type WeightsSetup struct {
	Seat
	Model             Model
	Layout            Layout
	Receives, InPlace bool
	// Shared takes the memory from the endpoint. A model's tensors are not, as a rule.
	Shared bool
}

// Weights publishes or receives.
type Weights struct {
	endpoint    transport.Endpoint
	tensors     []weights.Tensor
	options     []weights.Option
	publication *weights.Publication
	receiver    *weights.Receiver
}

// Start allocates the tensors without touching them.
func (w *Weights) Start(s WeightsSetup, _ *None) (err error) {
	if w.endpoint, err = s.open(); err != nil {
		return err
	}
	alloc := transport.Alloc
	if s.Shared {
		alloc = w.endpoint.Alloc
	}
	buffer, err := alloc(s.Model.Bytes(s.Layout))
	if err != nil {
		return err
	}
	w.tensors = s.Model.tensors(s.Layout)
	rest := buffer.Bytes()
	for i, t := range w.tensors {
		w.tensors[i].Host, rest = rest[:sizeOf(t)], rest[sizeOf(t):]
	}

	if s.InPlace {
		w.options = append(w.options, weights.InPlace())
	}
	if s.Receives {
		w.receiver = weights.NewReceiver(w.endpoint, w.options...)
		return w.receiver.Attach(w.tensors)
	}
	if s.Layout.Size > 1 {
		var group transport.Group
		group, err = collective.Join(context.Background(), collective.Config{
			Master: s.Master, HostStore: s.Rank == 0, Address: s.IP, Rank: s.Rank, Size: s.Layout.Size, Key: []byte(s.Key),
			StoreAllow: []netip.Prefix{netip.PrefixFrom(netip.MustParseAddr(s.IP), 24)},
		})
		w.options = append(w.options, weights.Among(group))
	}
	return err
}

// A Version numbers what the tensors hold.
type Version struct{ Version uint64 }

// Fill retires the last version, and writes another.
func (w *Weights) Fill(v Version, _ *None) error {
	if w.publication != nil {
		if err := w.publication.Retire(context.Background()); err != nil {
			return err
		}
	}
	walk(w.tensors, v.Version, func(_ string, have, want []byte) { copy(have, want) })
	return nil
}

// Check compares every byte with a version's.
func (w *Weights) Check(v Version, _ *None) (err error) {
	walk(w.tensors, v.Version, func(tensor string, have, want []byte) {
		if err == nil && !bytes.Equal(have, want) {
			err = fmt.Errorf("tensor %s does not hold version %d", tensor, v.Version)
		}
	})
	return err
}

// Publish offers what Fill wrote.
func (w *Weights) Publish(v Version, offer *weights.Offer) (err error) {
	if w.publication, err = weights.Publish(context.Background(), w.endpoint, v.Version, w.tensors, w.options...); err == nil {
		*offer = w.publication.Offer()
	}
	return err
}

// Load fetches, verifies and commits a version.
func (w *Weights) Load(offer weights.Offer, result *weights.Result) (err error) {
	*result, err = w.receiver.Load(context.Background(), offer)
	return err
}
