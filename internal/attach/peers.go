package attach

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/muster/muster/internal/pb"
)

// Publish has the node give out an address until withdraw is called, or this process ends. ctx bounds only the call.
func (s Setting) Publish(ctx context.Context, name string, address *pb.Address) (withdraw func(), err error) {
	conn, err := s.dial()
	if err != nil {
		return nil, err
	}
	hangUp := func() { conn.Close() }
	keep := context.AfterFunc(ctx, hangUp)
	stream, err := pb.NewLocalClient(conn).Publish(context.WithoutCancel(ctx))
	if err == nil {
		err = stream.Send(&pb.Publication{Ticket: s.ticket(), Name: name, Address: address})
	}
	if err == nil || errors.Is(err, io.EOF) { // Recv then has the cause.
		_, err = stream.Recv()
	}
	if !keep() {
		return nil, context.Cause(ctx)
	} else if err != nil {
		hangUp()
		return nil, s.failure(err)
	}
	return sync.OnceFunc(func() {
		defer hangUp()
		defer time.AfterFunc(s.LinkTimeout, hangUp).Stop()
		// The node ends the stream once the address is gone. If either fails, it went with the connection.
		_ = stream.CloseSend()
		_, _ = stream.Recv()
	}), nil
}

// Find has the node look for a peer's address. It returns the last that the node said, even with an error.
func (s Setting) Find(ctx context.Context, peer *pb.Peer, name string) (last *pb.Sighting, err error) {
	err = s.call(func(node pb.LocalClient) error {
		// Without the deadline, which the node might notice a moment before ctx does.
		searching, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		stream, err := node.Find(searching, &pb.Search{Ticket: s.ticket(), Peer: peer, Name: name})
		for err == nil && (last == nil || last.GetWaiting() != "") {
			var next *pb.Sighting
			if next, err = stream.Recv(); err == nil {
				last = next
			}
		}
		return err
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return last, err
}
