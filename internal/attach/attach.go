// Package attach lets a process that a node has started learn who it is. It is
// also the seam through which a test cluster stands in for a process's
// environment, for the clients and workers that it runs as goroutines.
package attach

import (
	"context"
	"fmt"
	"net"
	"os"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/link/calls"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/internal/timing"
)

// The variables by which a node tells a worker how to attach.
const (
	SocketVariable = "MUSTER_NODE_SOCKET"
	TicketVariable = "MUSTER_WORKER_TICKET"
	// ActorVariable holds the kind of actor that the process was started to host.
	ActorVariable = "MUSTER_ACTOR"
)

// Setting is what a process knows of its surroundings.
type Setting struct {
	// Socket and Ticket are empty outside a worker.
	Socket, Ticket string
	// Heads and Token, if set, stand in for MUSTER_ADDRESS and MUSTER_TOKEN.
	Heads, Token string
	Network      mux.Network
	LinkTimeout  time.Duration
	// Listening, if set, is told where a worker takes calls, and where its endpoints listen.
	Listening func(address string)
	// LogBudget, if set, has a client read only about so many bytes of a log's past, shared among its nodes.
	LogBudget int64
	// InProcess means that the nodes run actors in this process, so that no binary need be shipped.
	InProcess bool
	// Guest, if set, is the actor that HostActor serves, in place of a registered kind.
	Guest *Guest

	// kept is the connection of Connect.
	kept *grpc.ClientConn
}

// A Guest is an actor in another language, which has been constructed already.
type Guest struct {
	// Failure is why it could not be, or nil.
	Failure error
	Deliver calls.Deliver
}

// HostActor runs, until ctx ends, the actor that ctx's Setting has a ticket for.
// The worker package sets it, so that a test cluster, and Python, can call what is not exported.
var HostActor func(ctx context.Context, log *zap.Logger) error

type settingKey struct{}

// With returns a context for which From gives setting.
func With(ctx context.Context, setting Setting) context.Context {
	return context.WithValue(ctx, settingKey{}, setting)
}

// From returns the setting in ctx, or else this process's.
func From(ctx context.Context) Setting {
	if setting, ok := ctx.Value(settingKey{}).(Setting); ok {
		return setting
	}
	return Setting{Socket: os.Getenv(SocketVariable), Ticket: os.Getenv(TicketVariable), Network: mux.OS{}, LinkTimeout: timing.DefaultLink}
}

// Identity asks the node which worker this is.
func (s Setting) Identity(ctx context.Context) (identity *pb.Identity, err error) {
	err = s.call(func(node pb.LocalClient) (err error) {
		identity, err = node.Attach(ctx, s.ticket())
		return err
	})
	return identity, err
}

// Announce tells the node that the worker's actor listens on a port, or why it ends.
func (s Setting) Announce(ctx context.Context, port int, exit *pb.Exit) error {
	return s.call(func(node pb.LocalClient) error {
		_, err := node.Announce(ctx, &pb.Announcement{Ticket: s.ticket(), Link: uint32(port), Exit: exit})
		return err
	})
}

// Connect returns a setting whose calls share a connection to the node, until hangUp. Otherwise each dials.
func (s Setting) Connect() (_ Setting, hangUp func(), err error) {
	if s.kept != nil {
		return s, func() {}, nil
	}
	s.kept, err = s.dial()
	return s, func() { s.kept.Close() }, err
}

// ticket goes with every call, and the node refuses one of a distant release.
func (s Setting) ticket() *pb.Ticket {
	return &pb.Ticket{Secret: s.Ticket, Release: string(release.Own)}
}

func (s Setting) call(call func(pb.LocalClient) error) error {
	s, hangUp, err := s.Connect()
	if err != nil {
		return err
	}
	defer hangUp()
	if err := call(pb.NewLocalClient(s.kept)); err != nil {
		return s.failure(err)
	}
	return nil
}

func (s Setting) dial() (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///node",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", s.Socket)
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // The socket is in a folder of its owner's alone.
	)
}

func (s Setting) failure(err error) error {
	return fmt.Errorf("ask the node at %s: %s", s.Socket, status.Convert(err).Message())
}
