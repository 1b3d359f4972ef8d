package core

import (
	"fmt"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
)

// maxIdleSlots bounds the staging memory that an endpoint keeps between reads. It is
// the windows of 16 links: a slot is slow to pin, and unpinning may wait for a whole GPU.
const maxIdleSlots = 16 * requestWindow

// A slot is host memory that stages one batch: for a GPU, for memory that a back
// end cannot reach, or for spans too small to move one by one. It is the only
// memory that a peer may write. It belongs to one batch at a time, which is why
// a late write is harmless: it never reaches the application's memory.
type slot struct {
	*transport.Buffer
	region transport.Region
	unpin  func() // Nil until a GPU has used the slot.
	copies []cuda.Copy
}

func (e *endpoint) takeSlot() (*slot, error) {
	select {
	case s := <-e.slots:
		return s, nil
	default:
	}
	buffer, err := e.Alloc(maxBatch)
	if err != nil {
		return nil, fmt.Errorf("make a staging slot: %w", err)
	}
	region, err := e.regions.add(transport.Memory{Host: buffer.Bytes()}, true)
	if err != nil {
		buffer.Free()
		return nil, fmt.Errorf("make a staging slot: %w", err)
	}
	return &slot{Buffer: buffer, region: region}, nil
}

// returnSlot takes a batch's slot back, if it has one. No peer may be writing it.
func (e *endpoint) returnSlot(b *batch) {
	if b.slot == nil {
		return
	}
	select {
	case e.slots <- b.slot:
		b.slot = nil
	default:
		e.discardSlot(b)
	}
}

// discardSlot frees a batch's slot, if it has one, whoever may be writing it. It
// does not wait, since unpinning may take until all of a GPU's kernels have run.
func (e *endpoint) discardSlot(b *batch) {
	if s := b.slot; s != nil {
		b.slot = nil
		e.running.Go(func() { e.freeSlot(s) })
	}
}

func (e *endpoint) freeSlot(s *slot) {
	e.Deregister(s.region)
	if s.unpin != nil {
		s.unpin()
	}
	s.Free()
}

// A direction is which way bytes go between spans and a slot.
type direction bool

const (
	gather  direction = true
	scatter direction = false
)

// shuttle copies between a batch's spans and its slot, where they lie end to end.
func (r *registry) shuttle(b *batch, way direction) (*fault, error) {
	held := &claim{entries: map[transport.Region]*entry{}, cancel: func(error) {}} // A copy cannot be cut short.
	for i, s := range b.spans {
		if i == 0 || s.region != b.spans[i-1].region {
			held.entries[s.region] = nil
		}
	}
	r.claim(held)
	defer r.release(held)
	regions, rest := finder{entries: held.entries}, b.slot.Bytes()
	var gpu *cuda.Device // Of the copies that are listed.
	b.slot.copies = b.slot.copies[:0]
	for _, s := range b.spans {
		e, f := regions.find(s)
		if f != nil {
			return f, nil
		}
		staged := rest[:s.length]
		rest = rest[s.length:]
		switch {
		case e.gpu == nil && way == gather:
			copy(staged, e.Host[s.offset:])
			continue
		case e.gpu == nil:
			copy(e.Host[s.offset:], staged)
			continue
		case e.gpu != gpu:
			if err := b.slot.runCopies(gpu); err != nil {
				return nil, err
			}
			gpu = e.gpu
		}
		c := cuda.Copy{To: e.Device.Pointer + uintptr(s.offset), From: cuda.Address(staged), Size: s.length}
		if way == gather {
			c.To, c.From = c.From, c.To
		}
		b.slot.copies = append(b.slot.copies, c)
	}
	return nil, b.slot.runCopies(gpu)
}

func (s *slot) runCopies(gpu *cuda.Device) (err error) {
	if len(s.copies) == 0 {
		return nil
	}
	if s.unpin == nil {
		if s.unpin, err = gpu.Pin(s.Bytes()); err != nil {
			return err
		}
	}
	err = gpu.Copy(s.copies)
	s.copies = s.copies[:0]
	return err
}
