package express

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/link/calls"
	"github.com/muster/muster/internal/pb"
)

// maxIdle is how many goroutines wait for another call, on stacks that have grown already. Each does so while its last caller stays.
const maxIdle = 128

// A server is the actor.Process that takes the calls. Each runs on a goroutine of its own.
type server struct {
	system    *link.System
	service   any
	methods   map[string]grpc.MethodHandler
	intercept grpc.UnaryServerInterceptor

	next    chan task
	idle    atomic.Int32
	running sync.WaitGroup
	mu      sync.RWMutex // Keeps a call from starting during the stop.
	stopped bool
}

type task struct {
	*pb.Invocation
	from *actor.PID
	// link ends with the caller's.
	link context.Context
}

// Serve takes calls of a service's unary methods on all of a system's links. Its stop waits for those that run.
func Serve(system *link.System, description *grpc.ServiceDesc, service any, intercept grpc.UnaryServerInterceptor) (stop func()) {
	s := &server{system: system, service: service, intercept: intercept, methods: map[string]grpc.MethodHandler{}, next: make(chan task)}
	for _, method := range description.Methods {
		s.methods["/"+description.ServiceName+"/"+method.MethodName] = method.Handler
	}
	system.ProcessRegistry.Add(s, serverID)
	return func() {
		s.mu.Lock()
		s.stopped = true
		close(s.next)
		s.mu.Unlock()
		s.running.Wait()
	}
}

func (s *server) SendUserMessage(_ *actor.PID, envelope any) {
	_, message, from := actor.UnwrapEnvelope(envelope)
	call, isCall := message.(*pb.Invocation)
	via := s.system.Of(from)
	if !isCall || via == nil {
		return
	}
	work := task{call, from, via.Context()}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.stopped {
		via.Close()
		return
	}
	select {
	case s.next <- work:
	default:
		s.running.Go(func() { s.keepWorking(work) })
	}
}

func (*server) SendSystemMessage(*actor.PID, any) {}
func (*server) Stop(*actor.PID)                   {}

func (s *server) keepWorking(work task) {
	for more := true; more; work, more = s.await(work.link) {
		s.system.Root.Send(work.from, outcomeOf(s.invoke(work.link, work.Invocation)))
	}
}

func (s *server) await(lastCaller context.Context) (work task, more bool) {
	defer s.idle.Add(-1)
	if s.idle.Add(1) <= maxIdle {
		select {
		case work, more = <-s.next:
		case <-lastCaller.Done():
		}
	}
	return work, more
}

func (s *server) invoke(ctx context.Context, call *pb.Invocation) ([]byte, error) {
	handle := s.methods[call.Method]
	if handle == nil {
		return nil, status.Errorf(codes.Unimplemented, "unknown method %.200q", call.Method)
	}
	if call.TimeoutNanos > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(call.TimeoutNanos))
		defer cancel()
	}
	reply, err := handle(s.service, ctx, func(in any) error {
		return proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(call.Request, in.(proto.Message)) // As mux.NewServer does.
	}, s.intercept)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(reply.(proto.Message))
}

func outcomeOf(reply []byte, err error) *pb.Outcome {
	if len(reply) > link.MaxMessage { // It would break the link, and the client would try again for ever.
		return &pb.Outcome{TooLarge: true}
	} else if err == nil {
		return &pb.Outcome{Reply: reply}
	}
	failure, coded := status.FromError(err)
	if !coded {
		failure = status.FromContextError(err)
	}
	return &pb.Outcome{Code: uint32(failure.Code()), Message: calls.ValidText(failure.Message())}
}
