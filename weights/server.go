package weights

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/transport"
)

// A server is what a publishing rank and a relay have in common. It greets receivers, answers their
// requests, and knows who may be using its memory. It is safe for concurrent use.
type server struct {
	endpoint transport.Endpoint
	self     *datapb.WeightsServer
	stop     func()
	life     context.Context // Ends when the server is closed.
	end      context.CancelCauseFunc
	drained  chan struct{} // Closed once it refuses, and has no users.

	mu       sync.Mutex
	greeting *datapb.WeightsGreeting
	users    map[*string]struct{} // Their names.
	refusal  error
}

// An answerer serves the requests of one link, several at once.
type answerer func(context.Context, *datapb.WeightsRequest) (*datapb.WeightsReply, error)

// newServer serves a holding under a new name, if the endpoint is open.
func newServer(h *holding, machine string, answer answerer) (*server, error) {
	address := h.endpoint.Address()
	s := &server{
		endpoint: h.endpoint, drained: make(chan struct{}), greeting: new(datapb.WeightsGreeting), users: map[*string]struct{}{},
		self: &datapb.WeightsServer{
			HostPort: address.HostPort, Name: address.Name, Generation: address.Generation, Service: "weights/" + rand.Text(), Machine: machine,
		},
	}
	if gpu, _ := h.home(); gpu != nil {
		s.self.Gpu = gpu.UUID()
	}
	s.life, s.end = context.WithCancelCause(context.Background())
	var err error
	s.stop, err = h.endpoint.Serve(s.self.Service, func(link transport.Link) { s.serve(link, answer) })
	return s, err
}

func addressOf(s *datapb.WeightsServer) transport.Address {
	return transport.Address{HostPort: s.GetHostPort(), Name: s.GetName(), Generation: s.GetGeneration()}
}

// show has receivers read a message first. Only a user may call it, and only once.
func (s *server) show(message proto.Message) error {
	encoded, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	region, err := s.endpoint.Register(transport.Memory{Host: encoded})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.greeting = &datapb.WeightsGreeting{Region: uint64(region), Size: int64(len(encoded)), Checksum: xxh3.Hash(encoded)}
	return err
}

// enter counts a user until leave is called, unless the server refuses. The user must leave soon after the context has ended.
func (s *server) enter(ctx context.Context, name string) (_ context.Context, leave func(), _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refusal != nil {
		return nil, nil, s.refusal
	}
	s.users[&name] = struct{}{}
	ctx, cancel := timing.Within(ctx, s.life)
	return ctx, func() {
		cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		if delete(s.users, &name); s.refusal != nil && len(s.users) == 0 {
			close(s.drained)
		}
	}, nil
}

// serve counts a receiver as a user for as long as its link stands.
func (s *server) serve(link transport.Link, answer answerer) {
	ctx, leave, err := s.enter(context.Background(), link.Peer().String())
	if err != nil {
		// It would take a closed link for a dead publisher.
		if send(context.Background(), link, &datapb.WeightsGreeting{Failure: failureOf(err)}) == nil {
			<-link.Done()
		}
		return
	}
	defer leave()
	defer link.Close()
	s.mu.Lock()
	greeting := s.greeting
	s.mu.Unlock()

	ctx, cancel := context.WithCancel(ctx)
	var answering errgroup.Group
	answering.SetLimit(2 * workers)
	for err = send(ctx, link, greeting); err == nil; {
		request := new(datapb.WeightsRequest)
		if err = receive(ctx, link, request); err == nil {
			answering.Go(func() error {
				reply, err := answer(ctx, request)
				if err != nil {
					reply = &datapb.WeightsReply{Failure: failureOf(err)}
				}
				reply.Tag = request.Tag
				return send(ctx, link, reply)
			})
		}
	}
	cancel()
	_ = answering.Wait() // A reply fails only with its link.
}

// refuse lets no more users in, and returns the names of those who are. The first reason stands.
func (s *server) refuse(reason error) (users []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refusal == nil {
		if s.refusal = reason; len(s.users) == 0 {
			close(s.drained)
		}
	}
	for name := range maps.Keys(s.users) {
		users = append(users, *name)
	}
	slices.Sort(users)
	return users
}

// close cuts off the users, and waits for them. It may be called again, and on nil.
func (s *server) close() {
	if s == nil {
		return
	}
	s.refuse(ErrRetired)
	s.stop()
	s.end(ErrRetired)
	<-s.drained
	s.endpoint.Deregister(transport.Region(s.greeting.Region))
}
