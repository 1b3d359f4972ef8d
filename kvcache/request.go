package kvcache

import (
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/muster/muster/transport"
)

const (
	maxName = 253
	// maxListedBlocks keeps a request's block ids, of up to 4 bytes each, within a notice.
	maxListedBlocks = 1 << 17
)

// A Request is one rank's view of a transfer. It is plain data, to be passed in messages.
type Request struct {
	// ID is the same at both ends. An engine expects or pulls, and offers, one request of an ID at a time.
	ID string
	// Peers are the ranks of the other end in order, as many as its TP size. The
	// engine picks those that it needs; the others may be left empty.
	Peers []Peer
	// Blocks are this end's, and hold the request's tokens in this order.
	Blocks []int
	// Whole stands for every block of the cache, in place of Blocks.
	Whole bool
	// Tokens is how many tokens move, from the first. Zero stands for all that the
	// blocks hold. Both ends must come to the same number, except that a
	// destination with Whole and no Tokens takes as many as the source has, if they fit.
	Tokens int
	// Layers are this end's. The other end needs as many, and they move in order.
	Layers Layers
	// After is device work that must be done before the blocks are read or written.
	// It is captured by the call, so its event may then be recorded again.
	After transport.After
	// Timeout, unless it is zero, cancels a transfer that takes longer, even if nobody
	// waits for it. It counts from the call, and so takes in finding and linking the peers.
	Timeout time.Duration
}

// Layers is a range of a cache's layers. The zero value stands for all of them.
type Layers struct {
	First, Count int
}

// A selection is a part of a cache.
type selection struct {
	blocks []uint32
	whole  bool
	tokens int64
	layers Layers
}

func checkName(what, name string) error {
	if name == "" || len(name) > maxName || !utf8.ValidString(name) {
		return fmt.Errorf("%s must be 1 to %d bytes of UTF-8", what, maxName)
	}
	return nil
}

func narrow(blocks []int) ([]uint32, error) {
	narrowed := make([]uint32, len(blocks))
	for i, block := range blocks {
		if block < 0 || block >= maxBlocks {
			return nil, fmt.Errorf("block %d is %w", block, transport.ErrOutOfRange)
		}
		narrowed[i] = uint32(block)
	}
	return narrowed, nil
}

func newSelection(blocks []int, whole bool, tokens int, layers Layers) (s selection, err error) {
	if len(blocks) > maxListedBlocks {
		return s, fmt.Errorf("%d blocks exceed the limit of %d for a request; split it, or move the Whole cache", len(blocks), maxListedBlocks)
	}
	s = selection{whole: whole, tokens: int64(tokens), layers: layers}
	s.blocks, err = narrow(blocks)
	return s, err
}

// within checks the selection against a cache, and fills in its layers.
func (s selection) within(l layout) (selection, error) {
	layers := l.Geometry.Layers
	if s.layers == (Layers{}) {
		s.layers.Count = layers
	}
	switch {
	case s.whole && len(s.blocks) > 0:
		return s, errors.New("set either Blocks or Whole")
	case !s.layers.within(layers):
		return s, fmt.Errorf("%d layers from layer %d are %w: the cache has layers 0 to %d", s.layers.Count, s.layers.First, transport.ErrOutOfRange, layers-1)
	case s.tokens < 0 || s.tokens > s.capacity(l):
		return s, fmt.Errorf("%d tokens are %w: the blocks hold %d", s.tokens, transport.ErrOutOfRange, s.capacity(l))
	}
	return s, l.checkBlocks(s.blocks)
}

func (l Layers) within(layers int) bool {
	return l.First >= 0 && l.Count > 0 && l.First < layers && l.Count <= layers-l.First
}

func (s selection) capacity(l layout) int64 {
	if s.whole {
		return int64(l.Blocks) * int64(l.Geometry.BlockTokens)
	}
	return int64(len(s.blocks)) * int64(l.Geometry.BlockTokens)
}

func (l layout) checkBlocks(blocks []uint32) error {
	for _, block := range blocks {
		if int(block) >= l.Blocks {
			return fmt.Errorf("block %d is %w: the cache has blocks 0 to %d", block, transport.ErrOutOfRange, l.Blocks-1)
		}
	}
	return nil
}
