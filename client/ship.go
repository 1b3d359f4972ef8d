package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/blob/chunks"
	"github.com/muster/muster/internal/blob/folder"
	"github.com/muster/muster/internal/pb"
)

// A parcel is an open file that can be shipped, and the hash that nodes ask for it by.
type parcel struct {
	file *os.File
	hash string
	size int64
}

// ownBinary stays open for the life of the process. /proc/self/exe is the
// program that runs, even if its file has since been built again.
var ownBinary = sync.OnceValues(func() (parcel, error) {
	if runtime.GOOS != "linux" {
		return parcel{}, invalidf("this program was built for %s, and nodes run Linux: build it for them too, and name that file with client.WithBinary", runtime.GOOS)
	}
	return openBinary("/proc/self/exe")
})

func openBinary(path string) (parcel, error) {
	if info, err := os.Stat(path); err != nil {
		return parcel{}, invalidf("cannot ship a binary: %w", err)
	} else if !info.Mode().IsRegular() {
		return parcel{}, invalidf("cannot ship the binary %s: it is not a regular file", path)
	} else if info.Size() > blob.MaxSize {
		return parcel{}, invalidf("cannot ship the binary %s: at %d bytes it is %w", path, info.Size(), blob.ErrTooLarge)
	}
	file, err := os.Open(path)
	if err != nil {
		return parcel{}, invalidf("cannot ship a binary: %w", err)
	}
	return wrap(file)
}

// wrap takes over file.
func wrap(file *os.File) (parcel, error) {
	hash, size, err := blob.Hash(io.NewSectionReader(file, 0, blob.MaxSize+1))
	if err != nil {
		file.Close()
		return parcel{}, fmt.Errorf("read %s: %w", file.Name(), err)
	}
	return parcel{file, hash, size}, nil
}

// shipBinary ships the executable at path, or this process's if path is empty, and returns its hash.
func (c *Client) shipBinary(ctx context.Context, path string) (string, error) {
	open := ownBinary
	if path != "" {
		open = func() (parcel, error) { return openBinary(path) }
	}
	p, err := open()
	if err != nil {
		return "", err
	}
	if path != "" {
		defer p.file.Close()
	}
	return p.hash, c.ship(ctx, p, "the binary")
}

// shipFolder ships a working folder, and returns its hash.
func (c *Client) shipFolder(ctx context.Context, dir string, excludes []string) (string, error) {
	archive, err := os.CreateTemp("", "muster-folder")
	if err != nil {
		return "", fmt.Errorf("pack the working folder: %w", err)
	}
	defer archive.Close()
	os.Remove(archive.Name()) // So that it is gone however this process ends, and is never packed itself.
	explain := explainer{voice: c.voice}
	explain.doing("packing the working folder")
	err = folder.Pack(ctx, dir, excludes, explain.metered(archive))
	if explain.stop(); ctx.Err() != nil {
		return "", context.Cause(ctx)
	} else if err != nil {
		return "", invalidf("%w", err)
	}
	p, err := wrap(archive)
	if err != nil {
		return "", err
	}
	return p.hash, c.ship(ctx, p, "the working folder")
}

// ship gives a parcel to a majority of the heads, so that it outlasts whatever the ledger does.
func (c *Client) ship(ctx context.Context, p parcel, what string) error {
	explain := explainer{voice: c.voice}
	defer explain.stop()
	if c.progress == nil { // Progress has the size among its figures.
		what = fmt.Sprintf("%.1f MiB to the cluster", float64(p.size)/(1<<20))
	}
	explain.because("shipping " + what)
	return c.heads.do(ctx, func(ctx context.Context, to *leader) error {
		cluster, err := pb.NewHeadClient(to).Describe(ctx, &pb.Empty{})
		if err != nil {
			return err
		}
		sent := &shipment{bytes: make([]int64, max(1, len(cluster.Heads))), report: func(bytes int64) { explain.count(bytes, p.size) }}
		if len(cluster.Heads) <= 1 {
			return p.upload(ctx, to, sent.to(0))
		}
		var all sync.WaitGroup
		defer all.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		results := make(chan error, len(cluster.Heads))
		for i, address := range cluster.Heads {
			all.Go(func() {
				channel, err := c.heads.channel(address)
				if err == nil {
					err = p.upload(ctx, channel, sent.to(i))
				}
				results <- err
			})
		}
		var failure error
		stored := 0
		for range cluster.Heads {
			if err := <-results; err != nil {
				failure = err
			} else if stored++; 2*stored > len(cluster.Heads) {
				return nil
			}
		}
		explain.because(fmt.Sprintf("cannot ship a file to most of the heads %v: %v", cluster.Heads, fromStatus(failure)))
		return failure
	})
}

// A shipment has got as far as a majority of the heads have.
type shipment struct {
	mu     sync.Mutex
	bytes  []int64
	report func(bytes int64)
}

// to returns what one head's upload tells how far it has got.
func (s *shipment) to(head int) func(bytes int64) {
	return func(bytes int64) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.bytes[head] = bytes
		s.report(slices.Sorted(slices.Values(s.bytes))[(len(s.bytes)-1)/2])
	}
}

// upload gives the parcel to one head, unless it has it.
func (p parcel) upload(ctx context.Context, head grpc.ClientConnInterface, sent func(bytes int64)) error {
	blobs := pb.NewBlobsClient(head)
	if _, err := blobs.Stat(ctx, &pb.Ref{Key: p.hash}); status.Code(err) != codes.NotFound {
		if err == nil {
			sent(p.size)
		}
		return err
	}
	stream, err := blobs.Put(ctx)
	if err != nil {
		return err
	}
	if err = stream.Send(&pb.Chunk{Hash: p.hash}); err == nil {
		err = chunks.Send(io.TeeReader(io.NewSectionReader(p.file, 0, p.size), &meter{report: sent}), stream.Send)
	}
	if err == nil || errors.Is(err, io.EOF) { // After EOF, the reply has the reason.
		_, err = stream.CloseAndRecv()
	}
	return err
}
