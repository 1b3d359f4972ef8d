package head

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// reads are the calls that answer from the ledger without adding to it. A leader that was paused or
// cut off may have a successor and not know it, and would then deny what that one has acknowledged.
var reads = []string{
	pb.Head_ListNodes_FullMethodName, pb.Head_ListGroups_FullMethodName, pb.Head_ListJobs_FullMethodName,
	pb.Head_AwaitGroup_FullMethodName, pb.Head_WatchGroup_FullMethodName, pb.Head_WatchJob_FullMethodName, pb.Head_FindRole_FullMethodName,
	pb.Head_GetDrain_FullMethodName, pb.Head_GetDemand_FullMethodName, pb.Head_Plan_FullMethodName, pb.Head_SaveSnapshot_FullMethodName,
	pb.Head_WatchEvents_FullMethodName, pb.Head_GetSummary_FullMethodName, pb.Head_ListWorkers_FullMethodName,
}

// confirmLead fails unless a majority still follows this head. It writes a barrier, since raft's
// VerifyLeader also counts answers that were sent before it was called, such as those that a pause has held up.
func (r *replica) confirmLead() error {
	if r.alone() {
		return nil
	}
	return r.await(func() raft.Future { return r.raft.Barrier(0) })
}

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
	if slices.Contains(reads, method) {
		if err := h.withReplica((*replica).confirmLead); err != nil {
			return h.status(err)
		}
	}
	leave, err := h.admission.of(method).take(ctx)
	if err != nil {
		return h.status(err)
	}
	defer leave()
	return h.status(handle(ctx))
}

func (h *head) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	start := time.Now()
	err = h.serve(ctx, info.FullMethod, func(ctx context.Context) error {
		reply, err = handler(ctx, request)
		return err
	})
	h.countCall(info.FullMethod, start, err)
	return reply, err
}

func (h *head) stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	err := h.serve(stream.Context(), info.FullMethod, func(ctx context.Context) error {
		return handler(server, termStream{stream, ctx})
	})
	h.countCall(info.FullMethod, time.Time{}, err)
	return err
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
