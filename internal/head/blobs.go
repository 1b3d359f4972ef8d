package head

import (
	"context"
	"os"

	"google.golang.org/grpc"

	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/blob/chunks"
	"github.com/muster/muster/internal/pb"
)

// blobService is pb.BlobsServer. Blobs are too large for the log, so a client gives each head its own copy.
type blobService struct {
	pb.UnimplementedBlobsServer
	store *blob.Store
}

func (s blobService) Stat(_ context.Context, ref *pb.Ref) (*pb.Empty, error) {
	_, err := s.store.Path(ref.Key)
	return &pb.Empty{}, err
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
