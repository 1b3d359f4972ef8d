package transport

import (
	"cmp"
	"context"
	"fmt"

	"github.com/muster/muster/transport/internal/seal"
)

// MaxNotice is the size of the largest notice, in bytes.
const MaxNotice = 1 << 20

// An Endpoint holds one worker's registered memory and its links to peers.
// Several engines may share it. It is safe for concurrent use.
type Endpoint interface {
	// Backends names the ways in which the endpoint can move bytes, best first:
	// some of "shm", "rdma" and "tcp". A link takes the first that works at both ends.
	Backends() []string

	// Address is what a peer needs to dial this endpoint.
	Address() Address

	// Listen opens the listener at a host:port, moves it there, or closes it if
	// that is empty. Links stand, and after an error so does the old listener.
	// The endpoint keeps its generation, and Address gives the new place.
	Listen(hostPort string) error

	// Alloc returns zeroed host memory of the kind that this endpoint moves
	// fastest. It is not registered, and is the caller's to free.
	Alloc(size int64) (*Buffer, error)

	// Register lets linked peers read memory, and lets this endpoint's reads
	// land in it. The memory must stay valid until it is deregistered or the
	// endpoint is closed.
	Register(Memory) (Region, error)

	// Deregister ends a registration, if it still stands. When it returns, the
	// endpoint no longer touches the memory, and reads that still needed it
	// fail with [ErrStale]. It never waits for a peer.
	Deregister(Region)

	// Dial makes a new link to a service of a peer, which may be this endpoint,
	// with or without a listener. The context bounds the dialling, not the link.
	Dial(ctx context.Context, peer Address, service string) (Link, error)

	// Serve calls handle for each link that a peer dials to the service, in a
	// goroutine of its own, and closes the link when handle returns. Handle
	// must return once the link has ended. Stop refuses further dials, though
	// one that is under way may still be handled.
	Serve(service string, handle func(Link)) (stop func(), err error)

	// OnClose has Close call end, once no link or registration is left. That
	// is how an engine ends with its endpoint. Forget takes the request back.
	OnClose(end func()) (forget func(), err error)

	// Close ends every link, registration and engine on the endpoint, and waits
	// for them. It may be called again, but not from a handler or an OnClose function.
	Close() error

	seal.Endpoint
}

// A Link joins two endpoints, and is the same from both ends. It watches its
// peer, and ends with [ErrPeerLost] when the peer closes it, dies or falls
// silent. An ended context or a refused read leaves it usable. It is safe for
// concurrent use, and its errors are [*PeerError].
type Link interface {
	// Backend names how this link moves bytes.
	Backend() string

	// Notes says, so far, why a better back end was passed over, and what is
	// staged through host memory rather than moved directly.
	Notes() []string

	// Peer is the address of the other end, with its name and generation.
	Peer() Address

	// Read copies pieces from the peer's memory into this endpoint's, without
	// help from the peer's application. It writes nothing before the device
	// work in after is done. It succeeds only when every byte has arrived and
	// later kernels would see it. After an error, the local pieces may hold
	// anything. In both cases nothing is written once Read has returned.
	//
	// Concurrent reads are pipelined.
	Read(ctx context.Context, pieces []Piece, after After) error

	// Send waits for the device work in after, and queues a copy of a notice.
	// Notices arrive in order, but those in flight when the link ends are lost.
	// Send also waits while the peer has too many that it has not received.
	Send(ctx context.Context, notice []byte, after After) error

	// Receive returns the next notice. Those that arrived before the link
	// ended come before its error.
	Receive(ctx context.Context) ([]byte, error)

	// Done is closed when the link has ended.
	Done() <-chan struct{}

	// Err is nil while the link stands, and then says why it ended.
	Err() error

	// Close ends the link, and the calls that wait on it. It may be called again.
	Close() error

	seal.Link
}

// An Address names an endpoint. It is plain data, to be passed in messages.
type Address struct {
	// HostPort is where the endpoint listens, as [net.JoinHostPort] writes it.
	// It is empty for an endpoint that only dials.
	HostPort string
	// Name stands for the endpoint in errors, such as "decode rank 1 on node b".
	Name string
	// Generation differs each time an endpoint is opened, so that the address of
	// a peer that has restarted is refused. Zero dials whoever listens at HostPort.
	Generation uint64
	// Via is the local IP address to dial from. Empty leaves that to the system.
	Via string
}

// String returns the name and the place.
func (a Address) String() string {
	switch {
	case a.HostPort == "":
		return cmp.Or(a.Name, "an endpoint with no name or listener")
	case a.Name == "":
		return a.HostPort
	}
	return fmt.Sprintf("%s (%s)", a.Name, a.HostPort)
}
