package transport

import "errors"

// Errors of every back end, to be matched with [errors.Is]. A back end that
// cannot reach a kind of memory returns [errors.ErrUnsupported].
var (
	// ErrClosed reports use of an endpoint, link or engine that was closed on this side.
	ErrClosed = errors.New("closed")
	// ErrPeerLost reports a peer that cannot be reached, closed the link, died or fell silent.
	ErrPeerLost = errors.New("peer lost")
	// ErrWrongKey reports a peer that was opened with another key.
	ErrWrongKey = errors.New("wrong key")
	// ErrNoService reports a peer that does not serve what was dialled.
	ErrNoService = errors.New("no such service")
	// ErrStale reports a region that is no longer registered, or the address of
	// an endpoint that has restarted.
	ErrStale = errors.New("stale generation")
	// ErrOutOfRange reports a piece that reaches outside its region.
	ErrOutOfRange = errors.New("out of range")
)

// A PeerError is a failure that involves a peer.
type PeerError struct {
	Peer Address
	Err  error
}

func (e *PeerError) Error() string { return e.Peer.String() + ": " + e.Err.Error() }

// Unwrap returns the cause.
func (e *PeerError) Unwrap() error { return e.Err }
