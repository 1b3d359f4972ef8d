// Package chunks carries a blob over a gRPC stream.
package chunks

import (
	"errors"
	"io"

	"github.com/muster/muster/internal/pb"
)

const size = 256 << 10

// Send passes all of r to send.
func Send(r io.Reader, send func(*pb.Chunk) error) error {
	for {
		data := make([]byte, size) // gRPC may still use a message after Send has returned.
		n, err := r.Read(data)
		if n > 0 {
			if err := send(&pb.Chunk{Data: data[:n]}); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Reader reads what receive yields, until it fails or gives io.EOF.
func Reader(receive func() (*pb.Chunk, error)) io.Reader { return &reader{receive: receive} }

type reader struct {
	receive func() (*pb.Chunk, error)
	rest    []byte
}

func (r *reader) Read(buffer []byte) (int, error) {
	for len(r.rest) == 0 {
		chunk, err := r.receive()
		if err != nil {
			return 0, err
		}
		r.rest = chunk.Data
	}
	n := copy(buffer, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
