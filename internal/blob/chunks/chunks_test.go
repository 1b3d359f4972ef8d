package chunks

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/muster/muster/internal/pb"
)

// replay reads chunks, and then fails with end.
func replay(chunks []*pb.Chunk, end error) io.Reader {
	return Reader(func() (*pb.Chunk, error) {
		if len(chunks) == 0 {
			return nil, end
		}
		next := chunks[0]
		chunks = chunks[1:]
		return next, nil
	})
}

func TestRoundTrip(t *testing.T) {
	for _, length := range []int{0, 1, size, 2*size + 1} {
		blob := make([]byte, length)
		rand.Read(blob)
		var sent []*pb.Chunk // Kept, as gRPC may keep them, so a reused buffer shows.
		err := Send(iotest.DataErrReader(bytes.NewReader(blob)), func(chunk *pb.Chunk) error {
			sent = append(sent, &pb.Chunk{}, chunk)
			return nil
		})
		got, readErr := io.ReadAll(replay(sent, io.EOF))
		if err != nil || readErr != nil || !bytes.Equal(got, blob) {
			t.Errorf("%d bytes came back as %d others: %v, %v", length, len(got), err, readErr)
		}
	}
}

func TestFailureIsNotTakenForTheEnd(t *testing.T) {
	broken := errors.New("broken")
	if err := Send(iotest.ErrReader(broken), func(*pb.Chunk) error { return nil }); !errors.Is(err, broken) {
		t.Errorf("from a source that fails: %v", err)
	}
	if err := Send(strings.NewReader("x"), func(*pb.Chunk) error { return broken }); !errors.Is(err, broken) {
		t.Errorf("to a stream that fails: %v", err)
	}
	if got, err := io.ReadAll(replay([]*pb.Chunk{{Data: []byte("x")}}, broken)); string(got) != "x" || !errors.Is(err, broken) {
		t.Errorf("from a stream that fails: %q, %v", got, err)
	}
}
