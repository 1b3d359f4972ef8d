// Package calls is what a worker actor and its callers must agree on.
package calls

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/muster/muster/internal/pb"
)

const (
	// MailboxBytes is the room in a worker's mailbox.
	MailboxBytes = 256 << 20
	// DefaultMailbox is how many small calls fill it, unless the worker was given another size.
	DefaultMailbox = 1024
)

// Weight is the room that a request takes in a mailbox for size calls, so
// that one measure bounds both calls and bytes. Callers pace themselves by it.
func Weight(request *pb.Value, size uint32) int64 {
	return max(int64(len(request.GetData())), MailboxBytes/int64(cmp.Or(size, DefaultMailbox)), 1)
}

// WorkerName returns the id at which a worker's actor is called. It holds the
// generation, so a call for a worker never reaches its replacement.
func WorkerName(id *pb.WorkerId) string {
	return fmt.Sprintf("worker/%s/%s/%d/%d", id.Group, id.Role, id.Index, id.Generation)
}

// Deliver hands over a call, and must not block. Calls come in order, and each holds its room
// in the mailbox until answer is called, once. ctx ends when the caller or the actor gives up.
type Deliver func(ctx context.Context, request *pb.Value, answer func(*pb.Value, error))

// PanicError is a panic in the user's code.
type PanicError struct {
	Value string
	Stack string
}

func (e *PanicError) Error() string { return "panic: " + e.Value }

// ValidText makes any text fit a protobuf string.
func ValidText(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), 64<<10)], "\ufffd")
}
