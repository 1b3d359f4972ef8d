package core

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/muster/muster/transport"
)

// A Choice is how an endpoint may move bytes.
type Choice struct {
	// Backends are tried in order for each link. The endpoint takes them over,
	// and closes them on failure too.
	Backends []Backend
	// TCP lets a link on which none of them works move bytes over its own connection.
	TCP bool
	// Absent says why the endpoint lacks other back ends, by their names.
	Absent map[string]error
}

func (c Choice) close() {
	for _, backend := range c.Backends {
		backend.Close()
	}
}

// A Backend moves the bytes of reads in place of a link's connection. The core
// keeps the rest: the handshake, notices, keepalives, regions and their bounds,
// waiting for device work, and staging.
type Backend interface {
	Name() string

	// Register prepares memory, which may be empty, for peers to read and for
	// local reads to land in. Only staging slots are writable by peers. Memory
	// that the back end cannot reach is no error: reads of it return [ErrStage].
	Register(memory transport.Memory, writable bool) (Registration, error)

	// Connect runs at both ends of a new link at once, and says why the back end
	// cannot join them if it cannot. It must prove that bytes would get through.
	Connect(ctx context.Context, peer Peer, exchange Exchange) (Path, error)

	// Close is called after that of every path and registration.
	Close()
}

// ErrUnsuited marks an error of [Backend.Connect] that nobody needs to mend, as of shm
// between two machines. It is logged as information, and any other as a warning.
var ErrUnsuited = errors.New("it does not suit this link")

// An Exchange sends a message of up to 32 KiB to the other end's Connect, and
// returns that end's. Both must call it equally often, unless one fails; the
// other then gets that failure from its next call, and must return it.
type Exchange func(mine []byte) (theirs []byte, err error)

// A Registration is a back end's hold on local memory.
type Registration interface {
	// Descriptor is what a peer's [Path.Import] needs to reach the memory, in up to 4 KiB.
	Descriptor() []byte
	// Close is called once no call of a local path uses the memory. It must not
	// wait for a peer. Whatever a peer reads from then on is thrown away.
	Close()
}

// An Allocator is a [Backend] that moves some kind of host memory faster than the rest.
type Allocator interface {
	Alloc(size int64) (*transport.Buffer, error)
}

// A Peer is what a path may ask of its link.
type Peer interface {
	// Dialled is true at exactly one end.
	Dialled() bool
	// Addresses returns the two ends of the link's connection.
	Addresses() (local, remote net.Addr)
	// Encrypted reports that one of the ends wants no bytes on a network in the clear.
	Encrypted() bool
	// Silence is how long the peer may be silent.
	Silence() time.Duration
	// Call returns what the other end's [Path.Answer] does, with only the text of
	// its error. It waits until the handshake is over, so Connect cannot use it.
	Call(ctx context.Context, request []byte) ([]byte, error)
	// Note adds to the link's notes, and logs it, unless it is there already.
	Note(text string)
}

// A Path is a back end's part of one link. It is safe for concurrent use.
type Path interface {
	// Import takes in a region of the peer's. The core keeps the result until
	// the peer deregisters the region or the link ends.
	Import(descriptor []byte) (Import, error)

	// Read copies from the peer's memory to this end's. It succeeds only when
	// later kernels would see every byte. When ctx ends it returns soon, and
	// without the peer's help; nothing lands once it has returned. The core then
	// asks the peer whether the regions still stood, so Read need not know.
	Read(ctx context.Context, segments []Segment) error

	// Write copies from a local staging slot to one of the peer's. It succeeds
	// only when the bytes are there, and no earlier attempt can land any more.
	// After an error the peer never uses that slot again. Ctx is as for Read.
	Write(ctx context.Context, segment Segment) error

	// Answer serves the other end's [Peer.Call], in a goroutine of its own.
	Answer(ctx context.Context, request []byte) ([]byte, error)

	// Close is called once the link has ended, every call has returned and every import is closed.
	Close()
}

// ErrStage is what [Path.Read] returns for memory that it cannot reach at either
// end, or for pieces that are too small to be worth it. The core then has the peer
// gather them into staging slots and write those.
var ErrStage = errors.New("must be staged")

// An Import is a path's hold on a region of the peer's.
type Import interface {
	// Close is called once no call of the path uses it.
	Close()
}

// A Segment is pieces between one local region and one of the peer's. They are
// within both, may be empty or neighbours, and must not be changed.
type Segment struct {
	Local  Registration
	Remote Import
	Pieces []transport.Piece
}
