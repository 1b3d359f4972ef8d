// Command demo is what `make demo` runs: it starts a head and three nodes on
// loopback, submits examples/disaggregated as a job, and prints its output.
//
// With four or more real GPUs within CUDA_VISIBLE_DEVICES, it divides them among the
// nodes. With fewer it simulates them, unless -one-gpu has all nodes share the first.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/muster/muster/client"
	"github.com/muster/muster/job"
	"github.com/muster/muster/weights"
)

func main() {
	bin := flag.String("bin", "bin", "folder with the head, node and disaggregated binaries")
	model := flag.String("model", "", "safetensors file or Hugging Face model folder (default: a small one is made)")
	oneGPU := flag.Bool("one-gpu", false, "have all nodes share the first real GPU, which checks the job but not its speed")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx, *bin, *model, *oneGPU)
	err = cmp.Or(context.Cause(ctx), err)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		if errors.Is(err, weights.ErrCheckpoint) {
			os.Exit(2)
		}
		os.Exit(1)
	}
}

func run(ctx context.Context, bin, model string, oneGPU bool) error {
	gpus, err := allot(oneGPU)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "muster-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if model == "" {
		model = filepath.Join(dir, "model.safetensors")
		if err := makeCheckpoint(ctx, model); err != nil {
			return err
		}
	}
	checkpoint, err := weights.Inspect(model)
	if err != nil {
		return err
	}
	fmt.Printf("Checkpoint %s: %d tensors, %.1f MiB\n", model, len(checkpoint.Tensors), float64(checkpoint.Bytes)/(1<<20))

	cluster, err := startCluster(ctx, bin, gpus)
	if err != nil {
		return err
	}
	defer cluster.Stop()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	cluster.Watch(fail)
	c, err := client.Dial(ctx, client.WithAddress(cluster.Address), client.WithToken(cluster.Token))
	if err == nil {
		defer c.Close()
		err = gpus.describe(ctx, c)
	}
	if err == nil {
		err = submit(ctx, c, filepath.Join(bin, "disaggregated"), model)
	}
	return cmp.Or(context.Cause(ctx), err)
}

func submit(ctx context.Context, c *client.Client, binary, model string) error {
	submitted, err := c.Submit(ctx, job.Spec{
		Name:  "disaggregated",
		Roles: []job.Role{{Name: "driver", Binary: binary, Args: []string{model}}},
	}, client.Attached())
	if err != nil {
		return err
	}
	for line, err := range submitted.FollowLogs(ctx) {
		if err != nil {
			return err
		}
		fmt.Println(line)
	}
	if err := submitted.Wait(ctx); err != nil {
		return err
	}
	fmt.Println("The job succeeded.")
	return nil
}
