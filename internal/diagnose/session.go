package diagnose

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/diagnose/diagnosis"
	"github.com/muster/muster/internal/machine/exam"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
)

// atOnce is how many nodes are dealt with at a time.
const atOnce = 64

// A session is an examiner, here or on a node. It is of no use after an error, unless that is a stepError.
type session struct {
	exchange func(context.Context, []byte) ([]byte, error)
	close    func()
}

// A stepError is a step's own failure. A refusal is a node's, which has started no examiner.
type (
	stepError struct{ error }
	refusal   struct{ error }
)

// ask waits for no longer than limit.
func (s *session) ask(ctx context.Context, limit time.Duration, request exam.Request) (exam.Reply, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it did not end within %v", limit))
	defer cancel()
	reply, err := exam.Ask(ctx, s.exchange, request)
	if err == nil && reply.Error != "" {
		err = stepError{errors.New(reply.Error)}
	}
	return reply, err
}

// remoteSession dials at its first request. The examiner ends with ctx, or when the session is closed.
func remoteSession(ctx context.Context, dialer mux.Dialer, address string, probe bool) (*session, error) {
	channel, err := dialer.Channel(address)
	if err != nil {
		return nil, refusal{err}
	}
	life, end := context.WithCancel(ctx)
	var stream pb.Diagnosis_ExamineClient
	exchange := func(request []byte) (_ *pb.ExamLine, err error) {
		if stream == nil {
			if stream, err = pb.NewDiagnosisClient(channel).Examine(life); err != nil {
				return nil, err
			}
		}
		if err := stream.Send(&pb.ExamLine{Json: request, Probe: probe}); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		return stream.Recv()
	}
	return &session{
		close: func() { end(); channel.Close() },
		exchange: func(ctx context.Context, request []byte) ([]byte, error) {
			defer context.AfterFunc(ctx, end)()
			reply, err := exchange(request)
			if err != nil && ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
			return reply.GetJson(), explain(channel, err)
		},
	}, nil
}

var errOld = errors.New("its version of Muster has no such checks")

// explain puts a call's error into plain words.
func explain(channel *mux.Channel, err error) error {
	switch code := status.Code(err); {
	case err == nil:
		return nil
	case code == codes.Aborted:
		return errors.New(status.Convert(err).Message())
	case code == codes.Unimplemented:
		return refusal{errOld}
	case channel.DialError() != nil:
		return refusal{errors.New(diagnosis.Cause(channel.DialError()))}
	case code == codes.DeadlineExceeded:
		return refusal{errors.New(diagnosis.Cause(context.DeadlineExceeded))}
	case code == codes.Unavailable:
		return refusal{errors.New("the connection to it broke")}
	}
	return refusal{errors.New(status.Convert(err).Message())}
}

// forEach calls do for each item, some at a time.
func forEach[T any](items []T, do func(index int, item T)) {
	var running sync.WaitGroup
	seats := make(chan struct{}, atOnce)
	for i, item := range items {
		seats <- struct{}{}
		running.Go(func() {
			defer func() { <-seats }()
			do(i, item)
		})
	}
	running.Wait()
}
