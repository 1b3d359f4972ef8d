package plan

import (
	"slices"

	"github.com/muster/muster/transport"
)

// A Chunk is the pieces of one read.
type Chunk struct {
	Pieces []transport.Piece
	Bytes  int64
	// steps counts pieces before neighbours merge, which bounds the time to fill a chunk too.
	steps int
}

// A chunk is full at either limit. Its last piece may take it past the bytes.
const (
	ChunkBytes  = 16 << 20
	ChunkPieces = 1 << 14
)

// Reset empties the chunk, and keeps its memory.
func (c *Chunk) Reset() { *c = Chunk{Pieces: c.Pieces[:0]} }

func (c *Chunk) full() bool { return c.Bytes >= ChunkBytes || c.steps >= ChunkPieces }

// reserve counts up to so many pieces of one length as added, and returns them
// for the caller to place. It gives fewer only if the chunk is then full.
func (c *Chunk) reserve(count int, to, from transport.Region, length int64) []transport.Piece {
	count = min(count, ChunkPieces-c.steps)
	if room := ChunkBytes - c.Bytes; length >= room || int64(count)*length > room {
		count = int((room + length - 1) / length)
	}
	c.Bytes, c.steps = c.Bytes+int64(count)*length, c.steps+count
	c.Pieces = slices.Grow(c.Pieces, count)
	pieces := c.Pieces[len(c.Pieces):][:count]
	for i := range pieces {
		p := &pieces[i]
		p.Local, p.Remote, p.Length = to, from, length
	}
	return pieces
}

// commit takes in reserved pieces, and merges those that follow on at both ends.
func (c *Chunk) commit(count int) {
	kept, pieces := len(c.Pieces), c.Pieces[:len(c.Pieces)+count]
	for i := kept; i < len(pieces); i++ {
		if p := &pieces[i]; kept > 0 {
			if last := &pieces[kept-1]; last.LocalOffset+last.Length == p.LocalOffset && last.RemoteOffset+last.Length == p.RemoteOffset &&
				last.Local == p.Local && last.Remote == p.Remote {
				last.Length += p.Length
				continue
			}
		}
		if kept != i {
			pieces[kept] = pieces[i]
		}
		kept++
	}
	c.Pieces = pieces[:kept]
}
