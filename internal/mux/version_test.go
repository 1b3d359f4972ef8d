package mux

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/release"
)

// between opens a port of one release, and returns it with its address and a dialer of another.
func between(t *testing.T, dials, serves release.Stamp, protocols ...string) (*Port, string, Dialer) {
	token, socket := []byte(auth.NewToken()), must(net.Listen("tcp", anyPort))
	port := Serve(socket, must(auth.NewKeysOf(serves, token)), zap.NewNop(), protocols...)
	t.Cleanup(port.Close)
	return port, socket.Addr().String(), Dialer{Network: OS{}, Keys: must(auth.NewKeysOf(dials, token))}
}

func TestEachConnectionHasTheHighestVersionOfBoth(t *testing.T) {
	protocols := []string{Gossip, Raft, RPC, Link, Relay}
	for pair, want := range map[[2]release.Stamp]int{{"a 1-1", "b 1-2"}: 1, {"b 1-2", "a 1-1"}: 1, {"c 2-4", "d 1-3"}: 3} {
		port, address, dialer := between(t, pair[0], pair[1], protocols...)
		for _, protocol := range protocols {
			near := must(dialer.Dial(t.Context(), address, protocol))
			far := CloseWith(t.Context(), must(port.Listener(protocol).Accept()))
			if Agreed(near) != want || Agreed(far) != want {
				t.Errorf("%s between %q: the ends speak %d and %d, want %d", protocol, pair, Agreed(near), Agreed(far), want)
			}
			near.Close()
			far.Close()
		}
	}
}

func TestEachEndRefusesADistantRelease(t *testing.T) {
	port, address, dialer := between(t, "0.1.0 1-1", "0.3.0 2-3", Link)
	_, err := dialer.Dial(t.Context(), address, Link)
	if !errors.Is(err, release.ErrIncompatible) || !strings.Contains(err.Error(), address) || !strings.Contains(err.Error(), "the peer is Muster 0.3.0") {
		t.Errorf("error = %v", err)
	}

	var accepting sync.WaitGroup
	accepting.Go(func() {
		if conn, err := port.Listener(Link).Accept(); err == nil {
			t.Error("the port has admitted a dialler that made no check of its own")
			conn.Close()
		}
	})
	careless := must(tls.Dial("tcp", address, dialer.Keys.ClientTLS(Link)))
	defer careless.Close()
	_, _ = careless.Read(make([]byte, 1)) // Until either hangs up.
	port.Close()
	accepting.Wait()
}

// witness tells what its handler was given.
type witness struct{ pb.UnimplementedLogsServer }

func (witness) Read(ctx context.Context, query *pb.LogQuery) (*pb.LogPage, error) {
	return &pb.LogPage{Cursor: query.Cursor, Dropped: int64(len(query.ProtoReflect().GetUnknown())), End: int64(CallerAgreed(ctx))}, nil
}

func TestHandlerKnowsTheVersionAndGetsOnlyKnownFields(t *testing.T) {
	port, address, dialer := between(t, "new 2-3", "old 1-2", RPC)
	server := NewServer()
	pb.RegisterLogsServer(server, witness{})
	var serving sync.WaitGroup
	defer serving.Wait()
	defer server.Stop()
	serving.Go(func() { _ = server.Serve(port.Listener(RPC)) })
	channel := must(dialer.Channel(address))
	defer channel.Close()

	query := &pb.LogQuery{Cursor: 7}
	query.ProtoReflect().SetUnknown([]byte{0xf8, 0x07, 1}) // Field 127.
	page := must(pb.NewLogsClient(channel).Read(t.Context(), query, grpc.WaitForReady(true)))
	if !proto.Equal(page, &pb.LogPage{Cursor: 7, End: 2}) || channel.Agreed() != 2 {
		t.Errorf("the handler answered %v, and the channel speaks %d", page, channel.Agreed())
	}
}
