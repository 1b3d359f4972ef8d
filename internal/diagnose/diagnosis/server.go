// Package diagnosis is the part of `muster doctor` and `muster probe` that runs in heads and nodes.
package diagnosis

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/machine/exam"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/release"
)

const (
	maxPorts   = 64
	maxRequest = 4 << 10
	// maxDoctors bounds the examiners that are not a probe's. One that cannot be killed goes on counting.
	maxDoctors = 4
	// seatTime is how long a call waits for an earlier examiner to end.
	seatTime = 3 * time.Second
)

type server struct {
	pb.UnimplementedDiagnosisServer
	dialer          mux.Dialer
	start           func() (*exam.Process, error)
	doctors, probes chan struct{}
}

// New returns the service of a member. Start is nil if it has no examiner.
func New(dialer mux.Dialer, start func() (*exam.Process, error)) pb.DiagnosisServer {
	return &server{dialer: dialer, start: start, doctors: make(chan struct{}, maxDoctors), probes: make(chan struct{}, 1)}
}

func (s *server) Knock(ctx context.Context, request *pb.Knocking) (*pb.Knocked, error) {
	if len(request.Ports) > maxPorts {
		return nil, status.Errorf(codes.InvalidArgument, "%d ports are more than the %d that one call may try", len(request.Ports), maxPorts)
	}
	failures := Knock(ctx, s.dialer, request.Ports)
	return &pb.Knocked{Version: release.Version, UnixNano: time.Now().UnixNano(), Failures: failures}, nil
}

func (s *server) Examine(stream pb.Diagnosis_ExamineServer) error {
	if s.start == nil {
		return status.Error(codes.FailedPrecondition, "it is not run by the node command, so it has no examiner")
	}
	line, err := stream.Recv()
	if err != nil {
		return err
	}
	seats, busy := s.doctors, "earlier checks are still running on it, or are stuck in a driver"
	if line.Probe {
		seats, busy = s.probes, "another `muster probe` is using it"
	}
	select {
	case seats <- struct{}{}:
	case <-time.After(seatTime):
		return status.Error(codes.ResourceExhausted, busy)
	case <-stream.Context().Done():
		return stream.Context().Err()
	}
	process, err := s.start()
	if err != nil {
		<-seats
		return status.Errorf(codes.Internal, "it cannot run the muster command, which must be installed beside the node command: %v", err)
	}
	go func() { // It ends with the process, which may outlast the call.
		<-process.Ended()
		<-seats
	}()
	defer process.Close()
	for ; err == nil; line, err = stream.Recv() {
		if len(line.Json) > maxRequest {
			return status.Errorf(codes.InvalidArgument, "a request of %d bytes is over the limit of %d", len(line.Json), maxRequest)
		}
		reply, err := process.Exchange(stream.Context(), line.Json)
		if err != nil {
			return status.Error(codes.Aborted, err.Error())
		}
		if err := stream.Send(&pb.ExamLine{Json: reply}); err != nil {
			return err
		}
	}
	return nil
}
