// Command actor holds a group with two actors that have each printed a line, until it is killed.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/worker"
)

func main() {
	worker.Register("scorer", func(_ context.Context, w *worker.Worker) error {
		_, err := fmt.Println("hello from actor", w.Rank())
		return err
	})
	worker.Main()
	log.Fatal(run(context.Background()))
}

func run(ctx context.Context) error {
	c, err := client.Dial(ctx)
	if err != nil {
		return err
	}
	group, err := c.Reserve(ctx, placement.Request{Name: "scorers", Bundles: placement.Repeat(2, placement.Resources{"GPU": 0.25})})
	if err != nil {
		return err
	}
	if _, err := group.Spawn(ctx, "scorer"); err != nil {
		return err
	}
	for {
		time.Sleep(time.Hour)
	}
}
