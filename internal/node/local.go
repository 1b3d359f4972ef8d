package node

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/release"
)

// maxSocketPath is the longest path that fits a Unix socket's address on every system.
const maxSocketPath = 100

// localService is pb.LocalServer. It answers only for the ticket of a running worker.
type localService struct {
	pb.UnimplementedLocalServer
	socket  string
	close   func()
	tickets sync.Map // Of *ticket, by secret.
}

type ticket struct {
	identity func() *pb.Identity
	announce func(*pb.Announcement)
	publish  func(name string, address *pb.Address) (remove func(), err error)
	find     func(ctx context.Context, query *pb.Search, tell func(*pb.Sighting) error) error
	flowed   func(*pb.FlowReport) error
}

// serveLocal listens on path, or in a temporary folder if path is too long.
func serveLocal(path string) (*localService, error) {
	leftover := path // A killed node leaves its socket, or its link to the temporary folder.
	if target, err := os.Readlink(leftover); err == nil {
		os.Remove(target)
		os.Remove(filepath.Dir(target))
	}
	os.Remove(leftover)

	tidy := func() {}
	if len(path) > maxSocketPath {
		dir, err := os.MkdirTemp("", "muster")
		if err != nil {
			return nil, err
		}
		path = filepath.Join(dir, "node.sock")
		_ = os.Symlink(path, leftover) // It only helps the next node to tidy up.
		tidy = func() { os.Remove(leftover); os.Remove(dir) }
	}
	listener, err := net.Listen("unix", path)
	if err == nil {
		err = os.Chmod(path, 0o600)
	}
	if err != nil {
		tidy()
		return nil, fmt.Errorf("open the workers' socket: %w", err)
	}

	s := &localService{socket: path}
	server := mux.NewServer()
	pb.RegisterLocalServer(server, s)
	var running sync.WaitGroup
	running.Go(func() { _ = server.Serve(listener) }) // It ends only by Stop.
	s.close = func() {
		server.Stop()
		running.Wait()
		tidy()
	}
	return s, nil
}

// issue returns the secret of a ticket, which holds until revoke is called.
func (s *localService) issue(t *ticket) (secret string, revoke func()) {
	secret = rand.Text()
	s.tickets.Store(secret, t)
	return secret, func() { s.tickets.Delete(secret) }
}

func (s *localService) redeem(shown *pb.Ticket) (*ticket, error) {
	t, ok := s.tickets.Load(shown.GetSecret())
	if !ok {
		return nil, status.Error(codes.Unauthenticated, "this process does not belong to a running worker")
	}
	if _, err := release.Agree(release.Stamp(shown.Release), release.Own); err != nil { // It is the worker that reports this.
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	return t.(*ticket), nil
}

func (s *localService) Attach(_ context.Context, shown *pb.Ticket) (*pb.Identity, error) {
	t, err := s.redeem(shown)
	if err != nil {
		return nil, err
	}
	identity := t.identity()
	identity.Release = string(release.Own)
	return identity, nil
}

func (s *localService) Announce(_ context.Context, announcement *pb.Announcement) (*pb.Empty, error) {
	t, err := s.redeem(announcement.Ticket)
	if err == nil {
		t.announce(announcement)
	}
	return &pb.Empty{}, err
}
