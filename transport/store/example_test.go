package store_test

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/muster/muster/transport/store"
)

func Example() {
	ctx := context.Background()
	server, err := store.Listen("127.0.0.1:0", store.Config{Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}})
	if err != nil {
		panic(err)
	}
	defer server.Close()

	// In a worker, the address is net.JoinHostPort(os.Getenv("MASTER_ADDR"), os.Getenv("MASTER_PORT")).
	client, err := store.Dial(ctx, server.Addr().String())
	if err != nil {
		panic(err)
	}
	defer client.Close()
	if err := client.WithPrefix("trainers").Set(ctx, "0", []byte("10.0.0.1:7000")); err != nil {
		panic(err)
	}
	address, err := client.Get(ctx, "trainers/0") // It would wait for the key.
	fmt.Println(string(address), err)
	// Output: 10.0.0.1:7000 <nil>
}
