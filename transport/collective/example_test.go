package collective_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"net/netip"
	"sync"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/store"
)

// Three ranks add up their counts. Each would be a process of its own.
func ExampleJoin() {
	ctx, key := context.Background(), []byte(rand.Text()+rand.Text())
	// With a port that all ranks know, one of them could set HostStore instead.
	master, err := store.Listen("127.0.0.1:0", store.Config{Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}})
	if err != nil {
		log.Fatal(err)
	}
	defer master.Close()

	var ranks sync.WaitGroup
	for rank := range 3 {
		ranks.Go(func() {
			group, err := collective.Join(ctx, collective.Config{Master: master.Addr().String(), Rank: rank, Size: 3, Key: key})
			if err != nil {
				log.Fatal(err)
			}
			defer group.Close()

			counts := []byte{1, byte(rank)}
			err = group.AllReduce(ctx, transport.Sum, transport.HostTensor(transport.U8, counts))
			fmt.Printf("%d %v\n", counts, err)
		})
	}
	ranks.Wait()
	// Output:
	// [3 3] <nil>
	// [3 3] <nil>
	// [3 3] <nil>
}
