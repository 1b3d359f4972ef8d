package rails

import "github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"

const (
	// batchBytes is the unit of striping: 10 µs on a 400G NIC.
	batchBytes = 512 << 10
	// Window is the most batches that a rail has in flight. That keeps a 400G NIC
	// busy for the 160 µs that waking a goroutine may take on a loaded machine.
	Window = 16
)

// A cursor is a byte among a transfer's pieces.
type cursor struct {
	segment, piece int
	offset         int64
}

func (c cursor) before(d cursor) bool {
	if c.segment != d.segment {
		return c.segment < d.segment
	}
	return c.piece < d.piece || c.piece == d.piece && c.offset < d.offset
}

// A span is the bytes from one cursor up to another. A failed batch is kept as
// one, since another rail has other keys and limits.
type span struct{ from, to cursor }

// A cutter turns pieces into one lane's requests. It reuses its slices.
type cutter struct {
	Lane
	chain []verbs.Request
}

// cut fills chain with the next batch of s, and returns where that ends. Neighbours
// are merged, and long pieces split. The chain is empty if only empty pieces were
// left. It appends to flushes the read-backs that must follow the batch.
func (c *cutter) cut(op verbs.Op, segments []Segment, s span, flushes []verbs.Request) (cursor, []verbs.Request) {
	chain, at := c.chain[:0], s.from
	room, longest := int64(batchBytes), min(int64(c.MaxMessage), batchBytes)
	most := verbs.MaxChain
	if op == verbs.Write {
		most--
	}
	var flushed *Flush
	for ; at.before(s.to); at = (cursor{segment: at.segment + 1}) {
		segment := &segments[at.segment]
		local, remote := segment.Local, segment.Remote
		request := verbs.Request{Op: op, LocalKey: local.Keys[c.Local], RemoteKey: remote.Keys[c.Remote]}
		first := len(chain)
		for at.piece < len(segment.Pieces) && at.before(s.to) && room > 0 {
			piece := &segment.Pieces[at.piece]
			end := piece.Length
			if at.segment == s.to.segment && at.piece == s.to.piece {
				end = s.to.offset
			}
			length := min(end-at.offset, room, longest)
			request.Local = local.Address + uint64(piece.LocalOffset+at.offset)
			request.Remote = remote.Address + uint64(piece.RemoteOffset+at.offset)
			request.Length = uint32(length)
			if n := len(chain); n > first && follows(&chain[n-1], &request) && int64(chain[n-1].Length)+length <= longest {
				chain[n-1].Length += request.Length
			} else if length > 0 {
				if n == most {
					break
				}
				chain = append(chain, request)
			}
			room -= length
			if at.offset += length; at.offset == piece.Length {
				at.piece, at.offset = at.piece+1, 0
			}
		}
		if f := local.Flush; f != nil && op == verbs.Read && len(chain) > first && (flushed == nil || flushed.GPU != f.GPU) {
			flushes, flushed = append(flushes, c.readBack(chain[len(chain)-1].Local, f.Keys[c.Local])), f
		}
		if at.piece < len(segment.Pieces) {
			break
		}
	}
	if n := len(chain); n > 0 && op == verbs.Write {
		// A NIC acknowledges a WRITE before it is in memory, but answers a READ only after.
		chain = append(chain, c.readBack(chain[n-1].Remote, chain[n-1].RemoteKey))
	}
	c.chain = chain
	return at, flushes
}

func follows(a, b *verbs.Request) bool {
	return a.Local+uint64(a.Length) == b.Local && a.Remote+uint64(a.Length) == b.Remote
}

// Measure returns how many runs of neighbouring pieces there are, and their bytes.
func Measure(segments []Segment) (runs int, bytes int64) {
	for _, segment := range segments {
		local, remote := int64(-1), int64(-1)
		for i := range segment.Pieces {
			piece := &segment.Pieces[i]
			if piece.Length == 0 {
				continue
			}
			if piece.LocalOffset != local || piece.RemoteOffset != remote {
				runs++
			}
			local, remote, bytes = piece.LocalOffset+piece.Length, piece.RemoteOffset+piece.Length, bytes+piece.Length
		}
	}
	return runs, bytes
}
