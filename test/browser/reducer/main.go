// Command reducer is a job that keeps moving real bytes, for the dashboard to show: it all-reduces a buffer, and logs each step.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/worker"
)

func main() {
	size := flag.Int("mib", 1, "MiB in each step")
	flag.Parse()
	log.Fatal(run(context.Background(), *size))
}

func run(ctx context.Context, mib int) error {
	w, err := worker.Attach(ctx)
	if err != nil {
		return err
	}
	group, err := w.JoinGroup(ctx, "gradients")
	if err != nil {
		return err
	}
	gradients := transport.HostTensor(transport.F32, make([]byte, mib<<20))
	for step := 1; ; step++ {
		start := time.Now()
		if err := group.AllReduce(ctx, transport.Sum, gradients); err != nil {
			return err
		}
		fmt.Printf("step %d: all-reduced %d MiB over %d ranks in %v\n", step, mib, w.WorldSize(), time.Since(start).Round(100*time.Microsecond))
		time.Sleep(500 * time.Millisecond)
	}
}
