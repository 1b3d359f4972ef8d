package shm_test

import (
	"fmt"
	"log"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/shm"
)

func ExampleOpen() {
	config := transport.Config{Listen: "127.0.0.1:0", Key: []byte("a secret of at least 32 bytes, shared")}
	endpoint, err := shm.Open(config, shm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer endpoint.Close()
	buffer, err := endpoint.Alloc(1 << 20) // Peers can map this, which is the quickest way.
	if err != nil {
		log.Panic(err)
	}
	defer buffer.Free()
	fmt.Println(len(buffer.Bytes()), "bytes for", endpoint.Backends())
	// Output: 1048576 bytes for [shm]
}
