package mux

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"
)

// window is how many bytes of a stream may be on their way. Left to find that out, gRPC follows each small call with a ping.
const window = 4 << 20

// MaxRequest is the size of the largest message that a server takes.
const MaxRequest = 64 << 20

// NewServer returns a gRPC server for the connections of a Port's RPC listener.
func NewServer(options ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append(options,
		grpc.Creds(admitted{insecure.NewCredentials()}),
		grpc.ForceServerCodecV2(knownFields{encoding.GetCodecV2(grpcproto.Name)}),
		grpc.MaxRecvMsgSize(MaxRequest),
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(4*window),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute}),
		grpc.WaitForHandlers(true),
	)...)
}

// CallerAgreed is [Agreed] for the connection on which a handler was called.
func CallerAgreed(ctx context.Context) int {
	if caller, ok := peer.FromContext(ctx); ok {
		return caller.AuthInfo.(agreement).version
	}
	return 0
}

// admitted passes on to handlers what the port has settled with their callers.
type admitted struct {
	credentials.TransportCredentials
}

type agreement struct {
	credentials.AuthInfo
	version int
}

func (a admitted) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	same, info, err := a.TransportCredentials.ServerHandshake(conn)
	return same, agreement{info, Agreed(conn)}, err
}

// knownFields drops the fields of a request that only a newer release knows. A leader would otherwise
// copy them into the log, where newer heads would apply what it does not.
type knownFields struct{ encoding.CodecV2 }

func (knownFields) Unmarshal(data mem.BufferSlice, into any) error {
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	return proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(whole.ReadOnlyData(), into.(proto.Message))
}
