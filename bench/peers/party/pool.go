//go:build linux

package party

import (
	"hash/crc32"
	"math/rand/v2"
	"slices"

	"github.com/muster/muster/kvcache"
)

// CacheSetup describes the cache at either end of a transfer. Rank 0 is the source.
type CacheSetup struct {
	Seat
	Geometry kvcache.Geometry
	// Tensors and BlockBytes follow from the geometry.
	Tensors, BlockBytes int
	Blocks              int
	// Plain is the caller's memory, on small pages, in place of the engine's.
	Plain bool
}

// A Request is the blocks that move, in each tensor.
type Request struct{ From, To []int }

// A pool is one end's tensors. python/pool.py is the same.
type pool struct {
	setup   CacheSetup
	tensors [][]byte
	request Request
}

// pieces returns the memory of some blocks, in the order in which a request moves it.
func (p *pool) pieces(blocks []int) (pieces [][]byte) {
	for _, tensor := range p.tensors {
		for _, block := range blocks {
			pieces = append(pieces, tensor[block*p.setup.BlockBytes:][:p.setup.BlockBytes])
		}
	}
	return pieces
}

func (p *pool) own() [][]byte {
	if p.setup.Rank == 0 {
		return p.pieces(p.request.From)
	}
	return p.pieces(p.request.To)
}

// scramble gives all blocks new bytes, in which they differ from each other.
func (p *pool) scramble() {
	noise := make([]byte, 1<<20+1)
	for i := range noise {
		noise[i] = byte(rand.Uint32())
	}
	for _, tensor := range p.tensors {
		for part := range slices.Chunk(tensor, len(noise)/2) {
			copy(part, noise[rand.N(len(noise)/2):])
		}
	}
}

// Prepare takes the next request. Both ends write all of their memory, so that neither has its blocks in the CPU's cache.
func (p *pool) Prepare(r Request, _ *None) error {
	p.request = r
	p.scramble()
	return nil
}

// Sum covers this end's blocks of the request.
func (p *pool) Sum(_ None, sum *uint32) error {
	*sum = checksum(p.own())
	return nil
}

func checksum(pieces [][]byte) (sum uint32) {
	for _, piece := range pieces {
		sum = crc32.Update(sum, crc32.IEEETable, piece)
	}
	return sum
}
