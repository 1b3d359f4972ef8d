package auto_test

import (
	"context"
	"fmt"
	"log"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
)

// A link says which back end it took, and why it passed over a better one.
func Example() {
	config := transport.Config{Listen: "127.0.0.1:0", Key: []byte("a secret of at least 32 bytes, shared")}
	near, err := auto.Open(config, auto.Options{Backends: []string{"shm", "tcp"}})
	check(err)
	defer near.Close()
	far, err := auto.Open(config, auto.Options{Backends: []string{"tcp"}})
	check(err)
	defer far.Close()
	_, err = far.Serve("idle", func(link transport.Link) { <-link.Done() })
	check(err)

	link, err := near.Dial(context.Background(), far.Address(), "idle")
	check(err)
	fmt.Println(link.Backend(), link.Notes())
	// Output: tcp [shm is not used: the peer was opened without it]
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
