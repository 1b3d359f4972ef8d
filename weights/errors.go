package weights

import (
	"errors"
	"strings"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// Errors to be matched with [errors.Is], beside those of package transport.
var (
	// ErrCheckpoint reports a checkpoint that is missing, damaged or not safetensors.
	ErrCheckpoint = errors.New("bad checkpoint")
	// ErrRetired reports an offer whose publisher no longer serves it.
	ErrRetired = errors.New("version retired")
	// ErrChecksum reports bytes that differ from those that were published.
	ErrChecksum = errors.New("checksum mismatch")
	// ErrMismatch reports a tensor that is missing in whole or in part, or that has another dtype or shape elsewhere.
	ErrMismatch = errors.New("tensors do not match")
	// ErrNotStaged reports a commit for which no version is staged whole, on every rank.
	ErrNotStaged = errors.New("not staged")
	// ErrSuperseded reports a version that is older than one which the receiver holds, has staged or is staging.
	ErrSuperseded = errors.New("superseded")
	// ErrNoVersion reports a receiver that holds no whole version.
	ErrNoVersion = errors.New("no version is held")
)

// travelling are the errors that still match in another process. Their texts name them on the wire, so those must not change.
var travelling = []error{ErrCheckpoint, ErrRetired, ErrChecksum, ErrMismatch, ErrNoVersion, transport.ErrPeerLost}

func failureOf(err error) *datapb.WeightsFailure {
	if err == nil {
		return nil
	}
	failure := &datapb.WeightsFailure{Text: strings.ToValidUTF8(err.Error(), "?")}
	for _, kind := range travelling {
		if errors.Is(err, kind) {
			failure.Kind = kind.Error()
			break
		}
	}
	return failure
}

func errorOf(failure *datapb.WeightsFailure) error {
	if failure == nil {
		return nil
	}
	return remoteError{failure}
}

type remoteError struct{ *datapb.WeightsFailure }

func (e remoteError) Error() string { return e.Text }

func (e remoteError) Is(target error) bool {
	for _, kind := range travelling {
		if target == kind {
			return e.Kind == kind.Error()
		}
	}
	return false
}
