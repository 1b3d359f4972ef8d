package transport_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/tcp"
)

// One endpoint says where its memory is, and another reads two pieces of it.
func Example() {
	ctx := context.Background()
	config := transport.Config{Listen: "127.0.0.1:0", Key: []byte("a secret of at least 32 bytes, shared")}
	source, reader := must(tcp.Open(config)), must(tcp.Open(config))
	defer source.Close()
	defer reader.Close()

	offered := must(source.Register(transport.Memory{Host: []byte("world, hello ")}))
	must(source.Serve("greeting", func(link transport.Link) {
		if link.Send(ctx, binary.BigEndian.AppendUint64(nil, uint64(offered)), transport.After{}) == nil {
			<-link.Done() // Keeps the link until the reader closes it.
		}
	}))

	link := must(reader.Dial(ctx, source.Address(), "greeting"))
	remote := transport.Region(binary.BigEndian.Uint64(must(link.Receive(ctx))))
	text := make([]byte, 11)
	local := must(reader.Register(transport.Memory{Host: text}))
	err := link.Read(ctx, []transport.Piece{
		{Local: local, LocalOffset: 0, Remote: remote, RemoteOffset: 7, Length: 6},
		{Local: local, LocalOffset: 6, Remote: remote, RemoteOffset: 0, Length: 5},
	}, transport.After{})
	fmt.Println(string(text), err)
	// Output: hello world <nil>
}

func ExampleResult() {
	fmt.Println(transport.Result{Backend: "tcp", Bytes: 512 << 20, Duration: 215 * time.Millisecond})
	fmt.Println(transport.Result{Backend: "tcp", Bytes: 800, Duration: 80 * time.Microsecond})
	// Output:
	// 512.0 MiB over tcp in 215ms (2.50 GB/s)
	// 800 B over tcp in 80µs (0.01 GB/s)
}

func ExampleDType_Size() {
	fmt.Println(transport.BF16.Size(4096, 128))
	fmt.Println(transport.F4.Size(3))
	// Output:
	// 1048576 <nil>
	// 0 shape [3] of F4 has 12 bits, which is not a whole number of bytes
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
