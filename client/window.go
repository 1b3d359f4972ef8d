package client

import (
	"context"

	"github.com/muster/muster/internal/pb"
)

// windows bound the calls that one client has at the head, so that a burst waits here. Lists have a narrow one
// of their own: a lease's renewal shares the connection with them, and the head keeps each until it has been read.
type windows struct{ calls, lists chan struct{} }

func newWindows() windows { return windows{make(chan struct{}, 1024), make(chan struct{}, 2)} }

// enter waits for room for a call that has a reply of this type.
func (h *heads) enter(ctx context.Context, reply any) (leave func(), err error) {
	window := h.windows.calls
	switch reply.(type) {
	case []*pb.GroupStatus, *pb.NodeList, *pb.Demand:
		window = h.windows.lists
	}
	select {
	case window <- struct{}{}:
		return func() { <-window }, nil
	case <-ctx.Done():
	}
	if _, complaint := h.known(); complaint != nil {
		return nil, h.givenUp(ctx)
	}
	return nil, &waitError{"the head has yet to answer this client's earlier requests", context.Cause(ctx)}
}
