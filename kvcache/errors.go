package kvcache

import (
	"errors"
	"fmt"
	"strings"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// Errors to be matched with [errors.Is], beside those of package transport.
var (
	// ErrNotStarted reports use of an engine before Start. After Close, the error is [transport.ErrClosed].
	ErrNotStarted = errors.New("not started")
	// ErrRole reports a call that an engine's role does not allow.
	ErrRole = errors.New("wrong role")
	// ErrNotLinked reports a peer that was unlinked, or that has neither a link nor an address.
	ErrNotLinked = errors.New("not linked")
	// ErrWrongPeer reports an engine that answers with another id than the one that was dialled.
	ErrWrongPeer = errors.New("wrong peer")
	// ErrNotFound reports an id or a key that no cache has.
	ErrNotFound = errors.New("no such cache")
	// ErrMismatch reports two ends that differ in geometry, ranks, or the number of layers or tokens.
	ErrMismatch = errors.New("caches do not match")
	// ErrNotExpected reports a request that the peer expects from, or offers to, another engine.
	ErrNotExpected = errors.New("request not expected")
	// ErrBusy reports a block, key, request id or role that is in use, or a peer whose queue is full.
	ErrBusy = errors.New("in use")
	// ErrCanceled reports a transfer that either end gave up.
	ErrCanceled = errors.New("transfer canceled")
)

var (
	errEngineClosed = fmt.Errorf("the engine is %w", transport.ErrClosed)
	errUnregistered = fmt.Errorf("the cache is %w: it was unregistered", transport.ErrClosed)
)

// maxAbortText bounds what a peer is told, and what it may tell.
const maxAbortText = 4096

// causes are the errors that keep their identity on the way to a peer. Any other
// is a cancellation there: a third engine's death must not look like this one's.
var causes = [...]error{
	datapb.CacheAbort_CAUSE_CANCELED:     ErrCanceled,
	datapb.CacheAbort_CAUSE_MISMATCH:     ErrMismatch,
	datapb.CacheAbort_CAUSE_NOT_EXPECTED: ErrNotExpected,
	datapb.CacheAbort_CAUSE_ROLE:         ErrRole,
	datapb.CacheAbort_CAUSE_BUSY:         ErrBusy,
	datapb.CacheAbort_CAUSE_NOT_FOUND:    ErrNotFound,
	datapb.CacheAbort_CAUSE_WRONG_PEER:   ErrWrongPeer,
	datapb.CacheAbort_CAUSE_OUT_OF_RANGE: transport.ErrOutOfRange,
	datapb.CacheAbort_CAUSE_STALE:        transport.ErrStale,
}

func encodeAbort(err error) *datapb.CacheAbort {
	abort := &datapb.CacheAbort{Cause: datapb.CacheAbort_CAUSE_CANCELED, Message: clip(err.Error())}
	for cause, sentinel := range causes {
		if errors.Is(err, sentinel) {
			abort.Cause = datapb.CacheAbort_Cause(cause)
			break
		}
	}
	return abort
}

func clip(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxAbortText)], "?") }

// An abortError is the reason that a peer gave for ending a transfer.
type abortError struct{ *datapb.CacheAbort }

func (e abortError) Error() string { return clip(e.GetMessage()) }

func (e abortError) Unwrap() error {
	if cause := int(e.GetCause()); cause > 0 && cause < len(causes) {
		return causes[cause]
	}
	return ErrCanceled
}
