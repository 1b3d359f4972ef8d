package bridge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/muster/muster/client"
	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl"
	"github.com/muster/muster/weights"
	"github.com/muster/muster/worker"
)

// A Kind is the name of the exception that an error becomes.
type Kind string

// The classes in muster/_errors.py.
const (
	Other       Kind = "MusterError"
	Invalid     Kind = "InvalidError"
	NotFound    Kind = "NotFoundError"
	Timeout     Kind = "TimeoutError"
	Cancelled   Kind = "CancelledError"
	Closed      Kind = "ClosedError"
	Unreachable Kind = "UnreachableError"
	Actor       Kind = "ActorError"
	ActorDied   Kind = "ActorDiedError"
	Job         Kind = "JobError"
	Transfer    Kind = "TransferError"
	PeerLost    Kind = "PeerLostError"
)

// classes gives an error its exception, and that its code. The first match counts.
var classes = []struct {
	err  error
	kind Kind
	code string
}{
	{client.ErrActorLost, ActorDied, "actor_lost"},
	{client.ErrPanic, ActorDied, "panic"},
	{worker.ErrPeerEnded, PeerLost, "peer_ended"},
	{transport.ErrPeerLost, PeerLost, "peer_lost"},
	{context.Canceled, Cancelled, "cancelled"},
	{client.ErrNotPlaced, Timeout, "not_placed"},
	{client.ErrNoToken, Unreachable, "no_token"},
	{client.ErrWrongToken, Unreachable, "wrong_token"},
	{context.DeadlineExceeded, Timeout, "timeout"},
	{client.ErrUnreachable, Unreachable, "unreachable"},

	{client.ErrNotFound, NotFound, "not_found"},
	{client.ErrExists, Invalid, "exists"},
	{client.ErrTooLarge, Invalid, "too_large"},
	{client.ErrRemoved, Closed, "removed"},
	{client.ErrStopped, Job, "stopped"},
	{client.ErrMailboxFull, Actor, "mailbox_full"},
	{client.ErrLimit, Other, "limit"},
	{client.ErrRefused, Other, "refused"},
	{worker.ErrNoPeer, NotFound, "no_peer"},
	{worker.ErrNotWorker, Invalid, "not_worker"},

	{weights.ErrCheckpoint, Invalid, "checkpoint"},
	{weights.ErrMismatch, Invalid, "mismatch"},
	{weights.ErrNotStaged, Invalid, "not_staged"},
	{weights.ErrRetired, Transfer, "retired"},
	{weights.ErrChecksum, Transfer, "checksum"},
	{weights.ErrSuperseded, Transfer, "superseded"},
	{weights.ErrNoVersion, Transfer, "no_version"},

	{kvcache.ErrNotStarted, Closed, "not_started"},
	{kvcache.ErrRole, Invalid, "role"},
	{kvcache.ErrMismatch, Invalid, "mismatch"},
	{kvcache.ErrNotFound, NotFound, "not_found"},
	{kvcache.ErrNotLinked, Transfer, "not_linked"},
	{kvcache.ErrWrongPeer, Transfer, "wrong_peer"},
	{kvcache.ErrNotExpected, Transfer, "not_expected"},
	{kvcache.ErrBusy, Transfer, "busy"},
	{kvcache.ErrCanceled, Cancelled, "cancelled"},

	{nccl.ErrVersion, Transfer, "nccl_version"},
	{nccl.ErrSharedGPU, Transfer, "shared_gpu"},
	{transport.ErrDisagree, Transfer, "disagree"},
	{transport.ErrAborted, Transfer, "aborted"},
	{transport.ErrWrongKey, Transfer, "wrong_key"},
	{transport.ErrNoService, Transfer, "no_service"},
	{transport.ErrStale, Transfer, "stale"},
	{transport.ErrOutOfRange, Invalid, "out_of_range"},

	{placement.ErrInvalid, Invalid, "invalid"},
	{transport.ErrClosed, Closed, "closed"},
	{client.ErrClosed, Closed, "closed"},
	{ErrClosed, Closed, "closed"},
}

// An Error chooses its own exception.
type Error struct {
	Err  error
	Kind Kind
	Code string
	// Attributes are set on the exception.
	Attributes map[string]any
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Invalidf reports a bad argument.
func Invalidf(format string, args ...any) error {
	return &Error{Err: fmt.Errorf(format, args...), Kind: Invalid, Code: "invalid"}
}

// OrElse gives a kind to an error that would have none. It leaves nil as it is.
func OrElse(err error, kind Kind) error {
	if found, _ := classify(err); err == nil || found != Other {
		return err
	}
	return &Error{Err: err, Kind: kind}
}

func classify(err error) (kind Kind, code string) {
	if chosen, ok := errors.AsType[*Error](err); ok {
		return chosen.Kind, chosen.Code
	}
	for _, class := range classes {
		if errors.Is(err, class.err) {
			return class.kind, class.code
		}
	}
	if _, ok := errors.AsType[*client.ActorError](err); ok {
		return Actor, ""
	} else if _, ok := errors.AsType[*client.Failure](err); ok {
		return Job, "failed"
	}
	return Other, ""
}

// plainWords takes Go's contexts out of a message.
var plainWords = strings.NewReplacer(context.DeadlineExceeded.Error(), "timed out", context.Canceled.Error(), "cancelled")

// describe returns the JSON from which Python makes an exception.
func describe(err error) []byte {
	kind, code := classify(err)
	attributes := map[string]any{}
	if code != "" { // Otherwise the class's own stands.
		attributes["code"] = code
	}
	if actor, ok := errors.AsType[*client.ActorError](err); ok {
		maps.Copy(attributes, map[string]any{"role": actor.Role, "rank": actor.Rank, "node": actor.Node})
	} else if worker, ok := errors.AsType[*client.Failure](err); ok {
		maps.Copy(attributes, map[string]any{
			"role": worker.Role, "instance": worker.Instance, "rank": worker.Rank, "node": worker.Node, "exit_code": worker.ExitCode, "tail": worker.Tail,
		})
	}
	if chosen, ok := errors.AsType[*Error](err); ok {
		maps.Copy(attributes, chosen.Attributes)
	}
	encoded, _ := json.Marshal(map[string]any{"kind": kind, "message": plainWords.Replace(err.Error()), "attributes": attributes}) // It is plain data.
	return encoded
}
