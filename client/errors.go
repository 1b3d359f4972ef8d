package client

import (
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/link/codec"
	"github.com/muster/muster/placement"
)

// Errors to be matched with errors.Is. A malformed request or job matches [placement.ErrInvalid].
var (
	// ErrUnreachable reports that no leading head answered.
	ErrUnreachable = errors.New("cannot reach the cluster")
	// ErrNoToken reports that neither MUSTER_TOKEN nor the token file is there.
	ErrNoToken = auth.ErrNoToken
	// ErrWrongToken reports a token that is not the cluster's.
	ErrWrongToken = auth.ErrWrongToken
	// ErrClosed reports use of a closed client.
	ErrClosed = errors.New("the client is closed")
	// ErrNotFound reports an unknown node, group, job or actor name.
	ErrNotFound = errors.New("not found")
	// ErrExists reports a name that a live group, job or actor has.
	ErrExists = errors.New("already exists")
	// ErrLimit reports a full queue or group.
	ErrLimit = errors.New("limit reached")
	// ErrRemoved reports a group that has been released.
	ErrRemoved = errors.New("removed")
	// ErrNotPlaced reports a group that was still waiting when the context ended.
	ErrNotPlaced = errors.New("not placed")
	// ErrRefused reports a change of the heads that could not be made safely.
	ErrRefused = errors.New("refused")
	// ErrStopped reports a job that was stopped before it finished.
	ErrStopped = errors.New("stopped")

	// ErrActorLost reports an actor that has ended or cannot be reached. A call
	// that was under way may or may not have run, and is never sent again.
	ErrActorLost = errors.New("actor lost")
	// ErrPanic reports a handler that panicked, which ends its actor.
	ErrPanic = errors.New("panic")
	// ErrMailboxFull reports a call that was refused because other callers have filled the actor's mailbox.
	ErrMailboxFull = errors.New("mailbox full")
	// ErrTooLarge reports a request of more than 64 MiB.
	ErrTooLarge = codec.ErrTooLarge
)

// An ActorError is the failure of one actor, or of a call to it.
type ActorError struct {
	Role string
	Rank int
	// Node is empty for an actor that has never had one.
	Node string
	// Err is the cause. Of an error that a handler returned, only the text is kept.
	Err error
	// Stack is the worker's stack trace, after a panic.
	Stack string
}

func (e *ActorError) Error() string {
	return fmt.Sprintf("%s: %v", workerTitle(e.Role, e.Rank, e.Node), e.Err)
}

// Unwrap returns the cause.
func (e *ActorError) Unwrap() error { return e.Err }

func workerTitle(role string, rank int, node string) string {
	if node == "" {
		return fmt.Sprintf("%s rank %d", role, rank)
	}
	return fmt.Sprintf("%s rank %d on node %s", role, rank, node)
}

// marked is an error that also matches kind, without saying so in its text.
type marked struct {
	error
	kind error
}

func (m marked) Unwrap() []error { return []error{m.error, m.kind} }

func invalidf(format string, args ...any) error {
	return marked{fmt.Errorf(format, args...), placement.ErrInvalid}
}

var kindsByCode = map[codes.Code]error{
	codes.NotFound:           ErrNotFound,
	codes.AlreadyExists:      ErrExists,
	codes.ResourceExhausted:  ErrLimit,
	codes.FailedPrecondition: ErrRemoved,
	codes.Aborted:            ErrRefused,
	codes.InvalidArgument:    placement.ErrInvalid,
}

// fromStatus returns a head's refusal in its own words.
func fromStatus(err error) error {
	s, ok := status.FromError(err)
	if !ok || err == nil {
		return err
	}
	if err = errors.New(s.Message()); s.Code() == codes.Unimplemented {
		return marked{fmt.Errorf("the cluster's release is too old for this call (%w); upgrade the heads and nodes", err), errors.ErrUnsupported}
	}
	if kind := kindsByCode[s.Code()]; kind != nil {
		return marked{err, kind}
	}
	return err
}
