package rdma_test

import (
	"fmt"
	"log"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/rdma"
)

// The endpoint takes the NICs nearest to GPU 0, and marks its packets with DSCP 26.
func ExampleOpen() {
	config := transport.Config{Listen: "192.0.2.1:7500", Key: []byte("a secret of at least 32 bytes, shared")}
	endpoint, err := rdma.Open(config, rdma.Options{GPU: new(0), TrafficClass: 26 * 4})
	if err != nil {
		log.Fatal(err) // It names the cause and the cure.
	}
	defer endpoint.Close()
	fmt.Println(endpoint.Backends())
}

// Values that libibverbs would cut short in silence are refused.
func ExampleOptions() {
	_, err := rdma.Open(transport.Config{}, rdma.Options{ServiceLevel: 100})
	fmt.Println(err)
	// Output: open endpoint: rdma: ServiceLevel is 100; want 0 to 15
}
