package client

import (
	"context"
	"errors"
	"io"
	"testing"

	"google.golang.org/grpc"

	"github.com/muster/muster/internal/pb"
)

// A shortStream has two messages, and then its end.
type shortStream struct {
	grpc.ClientStream
	sent int
	end  error
}

func (s *shortStream) Recv() (*pb.GroupStatus, error) {
	if s.sent++; s.sent > 2 {
		return nil, s.end
	}
	return &pb.GroupStatus{}, nil
}

func TestAListThatIsCutOffIsNoShorterList(t *testing.T) {
	gather := func(end error) ([]*pb.GroupStatus, error) {
		return gathered(func(pb.HeadClient, context.Context, *pb.Filter, ...grpc.CallOption) (grpc.ServerStreamingClient[pb.GroupStatus], error) {
			return &shortStream{end: end}, nil
		})(nil, t.Context(), nil)
	}
	if list, err := gather(io.EOF); len(list) != 2 || err != nil {
		t.Errorf("a whole list has %d groups (%v); want 2", len(list), err)
	}
	if list, err := gather(io.ErrUnexpectedEOF); list != nil || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("one that was cut off has %d groups (%v); want its error alone", len(list), err)
	}
}
