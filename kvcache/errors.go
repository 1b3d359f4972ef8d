package kvcache

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// Errors to be matched with [errors.Is], beside those of package transport.
var (
	// ErrRole reports a call that an engine's role does not allow.
	ErrRole = errors.New("wrong role")
	// ErrMismatch reports two ends that differ in geometry, layout or number of blocks.
	ErrMismatch = errors.New("caches do not match")
	// ErrNotExpected reports a push that the destination does not, or no longer, expect.
	ErrNotExpected = errors.New("request not expected")
	// ErrBusy reports a block or a request id that another transfer holds.
	ErrBusy = errors.New("in use")
	// ErrCanceled reports a transfer that either end gave up.
	ErrCanceled = errors.New("transfer canceled")
)

var errEngineClosed = fmt.Errorf("the engine is %w", transport.ErrClosed)

// causes are the errors that keep their identity on the way to a peer.
var causes = map[datapb.PushAbort_Cause]error{
	datapb.PushAbort_CAUSE_CANCELED:     ErrCanceled,
	datapb.PushAbort_CAUSE_MISMATCH:     ErrMismatch,
	datapb.PushAbort_CAUSE_NOT_EXPECTED: ErrNotExpected,
	datapb.PushAbort_CAUSE_ROLE:         ErrRole,
}

func encodeAbort(err error) *datapb.PushAbort {
	abort := &datapb.PushAbort{Cause: datapb.PushAbort_CAUSE_CANCELED, Message: strings.ToValidUTF8(err.Error(), "?")}
	for cause, sentinel := range causes {
		if errors.Is(err, sentinel) {
			abort.Cause = cause
		}
	}
	return abort
}

// An abortError is the reason that a peer gave for ending a transfer.
type abortError struct{ *datapb.PushAbort }

func (e abortError) Error() string { return e.Message }

func (e abortError) Unwrap() error { return causes[e.Cause] }

// expired is the error of a transfer whose context ended while it waited for something.
func expired(ctx context.Context, waitingFor string) error {
	return fmt.Errorf("%w while waiting for %s: %w", ErrCanceled, waitingFor, ctx.Err())
}
