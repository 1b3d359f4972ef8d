package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/muster/muster/internal/pb"
)

// maxListings bounds the addresses that one worker has published at a time.
const maxListings = 64

// directory is pb.DirectoryServer. It holds the addresses of this node's workers,
// each only while its publisher's connection stands, so it knows no dead one.
type directory struct {
	pb.UnimplementedDirectoryServer
	// patience is how long a lookup may wait.
	patience time.Duration

	mu sync.Mutex
	// listings has the latest last.
	listings map[publisher][]*listing
	// added is closed when there is another listing.
	added chan struct{}
}

// publisher is a worker in any of its generations.
type publisher struct {
	group, role string
	index       uint32
}

type listing struct {
	generation uint64
	name       string
	address    *pb.Address
}

func publisherOf(id *pb.WorkerId) publisher {
	return publisher{id.GetGroup(), id.GetRole(), id.GetIndex()}
}

func newDirectory(patience time.Duration) *directory {
	return &directory{patience: patience, listings: map[publisher][]*listing{}, added: make(chan struct{})}
}

func (d *directory) add(worker *pb.WorkerId, name string, address *pb.Address) (remove func(), err error) {
	key, added := publisherOf(worker), &listing{worker.Generation, name, address}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.listings[key]) >= maxListings {
		return nil, fmt.Errorf("a worker has at most %d addresses published; withdraw those that are not in use", maxListings)
	}
	d.listings[key] = append(d.listings[key], added)
	close(d.added)
	d.added = make(chan struct{})
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.listings[key] = slices.DeleteFunc(d.listings[key], func(l *listing) bool { return l == added }); len(d.listings[key]) == 0 {
			delete(d.listings, key)
		}
	}, nil
}

// find returns the address, or else a channel that is closed when there may be one.
func (d *directory) find(lookup *pb.Lookup) (*pb.Address, <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, l := range slices.Backward(d.listings[publisherOf(lookup.Worker)]) {
		if l.name == lookup.Name && l.generation >= lookup.Worker.GetGeneration() {
			return l.address, nil
		}
	}
	return nil, d.added
}

func (d *directory) Look(ctx context.Context, lookup *pb.Lookup) (*pb.Sighting, error) {
	ctx, cancel := context.WithTimeout(ctx, d.patience)
	defer cancel()
	for {
		address, added := d.find(lookup)
		if address != nil {
			return &pb.Sighting{State: &pb.Sighting_Address{Address: address}}, nil
		}
		if !lookup.Wait || ctx.Err() != nil {
			return &pb.Sighting{}, nil
		}
		select {
		case <-added:
		case <-ctx.Done():
		}
	}
}

func (s *localService) Publish(stream grpc.BidiStreamingServer[pb.Publication, pb.Empty]) error {
	publication, err := stream.Recv()
	if err != nil {
		return err
	}
	t, err := s.redeem(publication.Ticket)
	if err != nil {
		return err
	}
	remove, err := t.publish(publication.Name, publication.Address)
	if err != nil {
		return err
	}
	defer remove()
	if err := stream.Send(&pb.Empty{}); err != nil {
		return err
	}
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (l *launch) publish(name string, address *pb.Address) (remove func(), err error) {
	return l.directory.add(l.order.Id, name, address)
}
