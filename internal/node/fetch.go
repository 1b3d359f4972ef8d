package node

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/blob/chunks"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
)

// fetch returns the path of a shipped binary or folder, which it gets from a
// head unless it is cached. It waits for as long as a head that may have it is unreachable.
func (n *node) fetch(ctx context.Context, hash string) (string, error) {
	patience := newPatience(n.Log, "cannot fetch a shipped file yet")
	for !n.blobs.Has(hash) {
		if err := n.download(ctx, hash); err != nil && (!passing(err) || !patience.wait(ctx, err)) {
			return "", fmt.Errorf("fetch the shipped file %.12s: %w", hash, err)
		}
	}
	return n.blobs.Path(hash)
}

// download tries each head. A failure that may pass is returned before any other.
func (n *node) download(ctx context.Context, hash string) error {
	// One at a time, so that workers that start together share a download.
	if err := n.downloading.Acquire(ctx, 1); err != nil {
		return err
	}
	defer n.downloading.Release(1)
	if n.blobs.Has(hash) {
		return nil
	}
	err := errors.New("no head is known")
	for _, head := range n.knownHeads() {
		if failure := n.downloadFrom(ctx, head, hash); failure == nil || !passing(err) {
			err = failure
		}
		if err == nil {
			break
		}
	}
	return err
}

func (n *node) downloadFrom(ctx context.Context, head, hash string) error {
	channel, err := n.dialer.Channel(head)
	if err != nil {
		return err
	}
	defer channel.Close()
	if mux.IsLoopback(head) { // Its file may do, with no copy.
		if file, err := pb.NewBlobsClient(channel).Stat(ctx, &pb.Ref{Key: hash}); err == nil && n.blobs.Link(hash, file.Path) == nil {
			return nil
		}
	}
	stream, err := pb.NewBlobsClient(channel).Get(ctx, &pb.Ref{Key: hash})
	if err != nil {
		return err
	}
	return n.blobs.Put(hash, chunks.Reader(stream.Recv))
}

func passing(err error) bool { return status.Code(err) == codes.Unavailable }
