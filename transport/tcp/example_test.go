package tcp_test

import (
	"fmt"
	"log"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/tcp"
)

func ExampleOpen() {
	endpoint, err := tcp.Open(transport.Config{
		Listen: "127.0.0.1:0",
		Name:   "decode rank 1",
		Key:    []byte("a secret of at least 32 bytes, shared"),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer endpoint.Close()
	fmt.Println(endpoint.Address().Name, "over", endpoint.Backends())
	// Output: decode rank 1 over [tcp]
}
