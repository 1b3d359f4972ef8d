package auto_test

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"runtime"
	"testing"
	"time"

	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
)

func TestBothEndsCountARead(t *testing.T) {
	const size = 5 << 20
	backends := []string{"tcp"}
	if runtime.GOOS == "linux" {
		backends = append(backends, "shm")
	}
	for _, backend := range backends {
		moved, failed := map[meter.Flow]uint64{}, uint64(0)
		m := meter.New(func(counts []meter.Count, _ time.Duration) {
			for _, c := range counts {
				if moved[c.Flow] += c.Bytes; !c.Sent {
					failed += c.Failures
				}
			}
		})
		metered := func(name string) (transport.Endpoint, transport.Region) {
			e, err := auto.Open(transport.Config{Listen: "127.0.0.1:0", Name: name, Key: bytes.Repeat([]byte{1}, 32)}, auto.Options{Backends: []string{backend}})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { e.Close() })
			e.(meter.Metered).UseMeter(m)
			region, err := e.Register(transport.Memory{Host: make([]byte, size)})
			if err != nil {
				t.Fatal(err)
			}
			return e, region
		}
		source, from := metered("source")
		reader, to := metered("reader")
		_, serveErr := source.Serve("weights/x", func(l transport.Link) { <-l.Done() })
		link, err := reader.Dial(t.Context(), source.Address(), "weights/x")
		if err := errors.Join(serveErr, err); err != nil {
			t.Fatal(err)
		}
		read := func(ctx context.Context) error {
			return link.Read(ctx, []transport.Piece{{Local: to, Remote: from, Length: size}}, transport.After{})
		}
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		first, givenUp := read(t.Context()), read(cancelled)
		source.Deregister(from)
		if stale := read(t.Context()); first != nil || givenUp == nil || stale == nil {
			t.Fatal(first, givenUp, stale)
		}
		reader.Close()
		source.Close()
		m.Flush()
		want := map[meter.Flow]uint64{
			{Backend: backend, Kind: meter.Weights, Peer: "source"}:             size,
			{Backend: backend, Kind: meter.Weights, Peer: "reader", Sent: true}: size,
		}
		if !maps.Equal(moved, want) || failed != 1 {
			t.Errorf("got %v and %d failures, want %v and the stale read", moved, failed, want)
		}
	}
}
