// Command node offers a machine's GPUs and CPUs to a Muster cluster, and runs its workers.
package main

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/cmd/internal/daemon"
	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/machine/exam"
	"github.com/muster/muster/internal/machine/ports"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/node"
	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/internal/timing"
)

const help = `A node offers this machine's GPUs, CPUs and memory to a Muster cluster, and runs
the workers that are placed on it.

It finds GPUs through NVML, within its own CUDA_VISIBLE_DEVICES, and CPUs and memory
within its cgroup. It may start before its head, and keeps trying to join.

A GPU that fails is out of service until the node restarts. SIGUSR1 fails a simulated one.

On SIGTERM it stops its workers and leaves. Workers never outlive it.`

type flags struct {
	daemon.Flags
	daemon.HTTPFlags
	inventory
	join                             []string
	name, dataInterface, workerPorts string
	stopGrace                        cli.Duration
}

func main() {
	exam.Serve(examine)
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50) // The heap is tiny, and the memory is the workers'.
	}
	f := flags{stopGrace: cli.Duration(timing.Default().Stop)}
	command := &cobra.Command{
		Use: "node --data-dir DIR [--join ADDR[,ADDR]] [--name NAME]", Long: help, Args: cli.Args(),
		RunE: func(command *cobra.Command, _ []string) error {
			f.given = command.Flags().Changed
			return f.run(command.Context())
		},
	}
	set := command.Flags()
	set.StringArrayVar(&f.join, "join", nil, "`ADDR[,ADDR]` of any heads or nodes of the cluster (default: MUSTER_ADDRESS)")
	set.StringVar(&f.name, "name", "", "`NAME` that no other live node has (default: the host name)")
	set.StringVar(&f.Listen, "listen", "", "`IP:PORT` to listen on, TCP and UDP (default: a free port on the address that reaches the head)")
	f.AddHTTP(command, "`IP:PORT` for metrics, health and profiles (default: off)")
	f.Add(command)
	f.addInventory(command)
	set.StringVar(&f.dataInterface, "data-interface", "", "network interface `NAME`, or local IP, for weights, KV cache, NCCL and Gloo (default: that of --listen)")
	set.StringVar(&f.workerPorts, "worker-ports", "", "`FIRST-LAST` port that workers and their stores may listen on (default: any)")
	set.Var(&f.stopGrace, "stop-grace", "time between a worker's SIGTERM and its SIGKILL")
	daemon.Main(command)
}

func (f *flags) run(ctx context.Context) error {
	log, err := f.Check("0")
	if err != nil {
		return err
	}
	defer func() { _ = log.Sync() }()
	config, err := f.config(log)
	if err != nil {
		return err
	}
	if config.Token, err = awaitToken(ctx, f.TokenFile, log); err != nil || ctx.Err() != nil {
		return err
	}
	if err = node.Run(ctx, config); err == nil {
		log.Info("node has stopped")
	}
	return err
}

func (f *flags) config(log *zap.Logger) (config node.Config, err error) {
	config = node.Config{Name: f.name, Listen: f.Listen, Advertise: f.Advertise, DataDir: f.DataDir, Timing: f.Timing, Network: mux.OS{}, Log: log}
	config.Examiner = exam.Beside("muster")
	if !f.given("name") {
		config.Name, _ = os.Hostname() // Without one, the check below asks for --name.
	}
	if err := naming.Check(config.Name); err != nil {
		return config, cli.BadInputf("--name: %w", err)
	}
	if address := os.Getenv("MUSTER_ADDRESS"); len(f.join) == 0 && address == "" {
		return config, cli.BadInputf("--join is required: give the address of a head, or of any node of its cluster")
	} else if len(f.join) == 0 {
		f.join = []string{address}
	}
	if config.Join, err = mux.ParseAddresses(f.join...); err != nil {
		return config, cli.BadInputf("--join: %w", err)
	}
	if config.WorkerPorts, err = ports.ParseRange(f.workerPorts); err != nil {
		return config, cli.BadInputf("--worker-ports: %w", err)
	}
	config.Timing.Stop = time.Duration(f.stopGrace)
	if config.HTTP, err = f.HTTP(""); err != nil {
		return config, err
	}
	if config.DataHost, err = interfaceHost(f.dataInterface); err != nil {
		return config, err
	}
	err = f.measure(&config)
	return config, err
}

// awaitToken waits for the token's file, which a head on this machine may be about to write.
func awaitToken(ctx context.Context, file string, log *zap.Logger) (string, error) {
	for tries := 0; ; tries++ {
		token, err := auth.FindToken(file)
		if _, homeless := auth.TokenFile(file); !errors.Is(err, auth.ErrNoToken) || homeless != nil {
			return token, cli.Exit(cli.BadInput, err)
		}
		if tries%300 == 0 {
			log.Warn("waiting for the cluster token", zap.Error(err))
		}
		if !timing.Pause(ctx, 100*time.Millisecond) {
			return "", nil
		}
	}
}
