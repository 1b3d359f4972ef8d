package weights

import (
	"github.com/zeebo/xxh3"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights/internal/box"
)

const (
	// defaultChunkSize is the most that one checksum covers.
	defaultChunkSize = 256 << 10
	// scratchSize has room for two chunks of any size.
	scratchSize  = 2 << 20
	maxChunkSize = scratchSize / 2
)

// A block is some bytes of a tensor, in this process's memory.
type block struct {
	box box.Box
	place
}

// A summer takes checksums. The CPU does that, so it first gathers what is on a GPU or strided
// into a scratch buffer. It has one for each worker, made when needed. It is safe for concurrent use.
type summer struct{ idle chan *scratch }

type scratch struct {
	bank
	unpin func()
}

func newSummer() summer {
	s := summer{make(chan *scratch, workers)}
	for range workers {
		s.idle <- new(scratch)
	}
	return s
}

// free gives the memory back, once no call is under way. The summer stays usable.
func (s summer) free() {
	for range workers {
		buffer := <-s.idle
		if buffer.unpin != nil {
			buffer.unpin()
		}
		buffer.free()
		s.idle <- new(scratch)
	}
}

// sum returns the checksum of each block.
func (s summer) sum(blocks []block) ([]uint64, error) {
	buffer := <-s.idle
	defer func() { s.idle <- buffer }()
	sums := make([]uint64, 0, len(blocks))
	for len(sums) < len(blocks) {
		runs, err := buffer.gather(blocks[len(sums):])
		if err != nil {
			return nil, err
		}
		for _, run := range runs {
			sums = append(sums, xxh3.Hash(run))
		}
	}
	return sums, nil
}

// sumWithin returns the checksums of boxes within a block, and then the block's own.
// That is taken last, so if it is the published one, the others are of published bytes too.
func (s summer) sumWithin(whole block, boxes []box.Box) (sums []uint64, own uint64, _ error) {
	buffer := <-s.idle
	defer func() { s.idle <- buffer }()
	if err := buffer.prepare(whole); err != nil {
		return nil, 0, err
	}
	runs, err := buffer.gather([]block{whole})
	if err != nil {
		return nil, 0, err
	}
	from := place{&bank{Memory: transport.Memory{Host: runs[0]}}, box.Dense(whole.box, 0)}
	for _, b := range boxes {
		new(copier).add(b, place{&buffer.bank, box.Dense(b, maxChunkSize)}, from)
		sums = append(sums, xxh3.Hash(buffer.Host[maxChunkSize:][:b.Bytes()]))
	}
	return sums, xxh3.Hash(runs[0]), nil
}

// gather returns the bytes of as many blocks as it has room for, each as one run in host memory.
func (s *scratch) gather(blocks []block) (runs [][]byte, _ error) {
	var copies copier
	var used int64
	for _, b := range blocks {
		size := b.box.Bytes()
		if b.gpu == nil && b.view.IsRun(b.box) {
			runs = append(runs, b.Host[b.view.Offset(b.box.Start):][:size])
			continue
		}
		if used+size > scratchSize {
			break
		}
		if err := s.prepare(b); err != nil {
			return nil, err
		}
		copies.add(b.box, place{&s.bank, box.Dense(b.box, used)}, b.place)
		runs, used = append(runs, s.Host[used:][:size]), used+size
	}
	return runs, copies.flush()
}

// prepare makes the buffer ready to take a block.
func (s *scratch) prepare(b block) (err error) {
	if s.buffer == nil {
		if s.buffer, err = transport.Alloc(scratchSize); err != nil {
			return err
		}
		s.Host, s.owned = s.buffer.Bytes(), true
	}
	if b.gpu != nil && s.unpin == nil {
		s.unpin, err = b.gpu.Pin(s.Host)
	}
	return err
}
