package head

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/blob/chunks"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

// blobService is pb.BlobsServer. Blobs are too large for the log, so a client gives each head its own copy.
type blobService struct {
	pb.UnimplementedBlobsServer
	store *blob.Store
}

func (s blobService) Stat(_ context.Context, ref *pb.Ref) (*pb.BlobFile, error) {
	path, err := s.store.Path(ref.Key)
	return &pb.BlobFile{Path: strings.ToValidUTF8(path, "")}, err
}

func (s blobService) Put(stream grpc.ClientStreamingServer[pb.Chunk, pb.Empty]) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if err := s.store.Put(first.Hash, chunks.Reader(stream.Recv)); err != nil {
		return err
	}
	return stream.SendAndClose(&pb.Empty{})
}

func (s blobService) Get(ref *pb.Ref, stream grpc.ServerStreamingServer[pb.Chunk]) error {
	path, err := s.store.Path(ref.Key)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return chunks.Send(file, stream.Send)
}

// shipped returns the hashes of the files in use that this head has and lacks, as of an index of the ledger.
func (h *head) shipped() (held, lacking []string, index uint64) {
	var hashes []string
	h.ledger.View(func(s *ledger.State) { hashes, index = s.Shipped(), s.Index })
	for _, hash := range hashes {
		if h.blobs.Has(hash) {
			held = append(held, hash)
		} else {
			lacking = append(lacking, hash)
		}
	}
	return held, lacking, index
}

// copyBlobs fetches the files in use that only other heads have. A client gives each
// to a majority, and that is no longer one once heads have been replaced.
func (h *head) copyBlobs(ctx context.Context) {
	var done uint64
	for warned := false; timing.Pause(ctx, 5*h.Timing.Probe); {
		others := slices.DeleteFunc(h.heads(), func(address string) bool { return address == h.address })
		if len(others) == 0 || h.index() == done {
			continue
		}
		_, lacking, index := h.shipped()
		var failure error
		for _, hash := range lacking {
			failure = errors.Join(failure, h.copyBlob(ctx, hash, others))
		}
		if failure == nil {
			done = index
		} else if !warned && ctx.Err() == nil {
			h.Log.Warn("cannot copy a shipped file from the other heads yet", zap.Error(failure))
		}
		warned = failure != nil
	}
}

func (h *head) copyBlob(ctx context.Context, hash string, from []string) (failures error) {
	for _, address := range from {
		err := h.call(address, func(conn grpc.ClientConnInterface) error {
			stream, err := pb.NewBlobsClient(conn).Get(ctx, &pb.Ref{Key: hash})
			if err != nil {
				return err
			}
			return h.blobs.Put(hash, chunks.Reader(stream.Recv))
		})
		if err == nil {
			return nil
		}
		failures = errors.Join(failures, fmt.Errorf("head %s: %w", address, err))
	}
	return failures
}
