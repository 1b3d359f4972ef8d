package rails

import (
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// Memory is a registered range, at either end.
type Memory struct {
	Address uint64
	// Keys has a key for each NIC of that end, by position.
	Keys []uint32
	// Flush is set for local memory in which data may not be visible when its READ completes.
	Flush *Flush `cbor:"-"`
}

// A Flush is how to make data visible in a GPU: the NIC that wrote it reads a byte
// back, since on a PCIe bus a read does not pass the writes before it.
type Flush struct {
	GPU int
	// Keys let each local NIC read the memory as if for a peer.
	Keys []uint32
}

// A Segment is pieces between two ranges. Only their offsets and lengths count.
type Segment struct {
	Local, Remote *Memory
	Pieces        []transport.Piece
}

// Lane is what requests on one connection depend on.
type Lane struct {
	// Local and Remote are the positions of the NICs at its ends.
	Local, Remote int
	// MaxMessage is the longest request, and Batches how many chains its queue holds.
	MaxMessage uint32
	Batches    int
	// Scratch is a byte of local host memory for read-backs to land in.
	Scratch    uint64
	ScratchKey uint32
}

// readBack returns a READ of the byte at an address, which nobody looks at.
func (l *Lane) readBack(address uint64, key uint32) verbs.Request {
	return verbs.Request{Op: verbs.Read, Local: l.Scratch, LocalKey: l.ScratchKey, Remote: address, RemoteKey: key, Length: 1}
}
