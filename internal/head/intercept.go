package head

import (
	"context"
	"errors"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// serve runs a call of the Head service only under a term, and ends it with that term.
func (h *head) serve(ctx context.Context, method string, handle func(context.Context) error) error {
	if !strings.HasPrefix(method, "/"+pb.Head_ServiceDesc.ServiceName+"/") {
		return h.status(handle(ctx))
	}
	t := h.term.Load()
	if t == nil {
		return h.status(errNotLeader)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.ctx, func() { cancel(errNotLeader) })()
	return h.status(handle(ctx))
}

func (h *head) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	err = h.serve(ctx, info.FullMethod, func(ctx context.Context) error {
		reply, err = handler(ctx, request)
		return err
	})
	return reply, err
}

func (h *head) stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return h.serve(stream.Context(), info.FullMethod, func(ctx context.Context) error {
		return handler(server, termStream{stream, ctx})
	})
}

type termStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s termStream) Context() context.Context { return s.ctx }

var statusCodes = []struct {
	error
	codes.Code
}{
	{ledger.ErrNotFound, codes.NotFound},
	{blob.ErrNotFound, codes.NotFound},
	{ledger.ErrExists, codes.AlreadyExists},
	{ledger.ErrFull, codes.ResourceExhausted},
	{ledger.ErrRemoved, codes.FailedPrecondition},
	{errRefused, codes.Aborted},
	{placement.ErrInvalid, codes.InvalidArgument},
}

// status gives err the code by which the client knows it.
func (h *head) status(err error) error {
	if errors.Is(err, errNotLeader) {
		redirect, detailErr := status.New(codes.Unavailable, err.Error()).WithDetails(h.redirect())
		if detailErr != nil {
			return detailErr
		}
		return redirect.Err()
	}
	for _, known := range statusCodes {
		if errors.Is(err, known.error) {
			return status.Error(known.Code, err.Error())
		}
	}
	return err
}

// redirect says who leads, or why this head cannot know.
func (h *head) redirect() *pb.Redirect {
	r := h.replica.Load()
	if r == nil {
		return &pb.Redirect{Cause: h.closed().Error()}
	}
	members := r.members()
	switch leader, _ := r.raft.LeaderWithID(); {
	case leader != "":
		return &pb.Redirect{Leader: addressOf(leader)}
	case len(members) == 0:
		return &pb.Redirect{Cause: "it has no ledger yet: " + h.awaited()}
	case !slices.ContainsFunc(members, r.isSelf):
		return &pb.Redirect{Cause: "it has been removed from the heads " + strings.Join(h.heads(), ",")}
	}
	return &pb.Redirect{}
}
