package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/local"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/wording"
)

const upHelp = `Start a head and a node on this machine, in the background, and wait until they are ready.

The first node offers the machine's real GPUs, unless the flags ask for simulated ones.
Workers inherit this command's environment. Data and logs are in ~/.local/state/muster,
or under XDG_STATE_HOME.

It can be repeated: it starts only what is missing, and without flags it keeps those that
the cluster has. After a crash or a reboot it brings back the groups and jobs too.`

const downHelp = `Stop the cluster that 'muster up' started, with all its workers, and wait until they are gone.

Its groups and jobs are forgotten. Logs and the jobs' working folders stay on disk.`

const (
	usualAddress = "127.0.0.1:" + mux.DefaultPort
	// maxLocalNodes keeps a slip of the finger from filling the machine with processes.
	maxLocalNodes = 128
	upPatience    = 2 * time.Minute
)

type upFlags struct {
	nodes, gpus           int
	cpus                  float64
	machine, listen, http string
}

func (a *app) upCommand() *cobra.Command {
	var f upFlags
	command := &cobra.Command{Use: "up", Short: "Start a local cluster in the background", Long: upHelp, Args: cli.Args()}
	command.RunE = func(*cobra.Command, []string) error {
		plan, err := f.plan(command.Flags().Changed, a.chosenAddress())
		if err != nil {
			return err
		}
		insist := false
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) { insist = insist || flag.Changed })
		ctx, cancel := context.WithTimeoutCause(command.Context(), upPatience, fmt.Errorf("it is not ready after %v", upPatience))
		defer cancel()
		return inBackground(ctx, func(cluster *local.Background) error { return a.up(ctx, cluster, plan, insist) })
	}
	set := command.Flags()
	set.SortFlags = false
	set.IntVar(&f.nodes, "nodes", 1, "`N` nodes")
	set.IntVar(&f.gpus, "simulate-gpus", 0, "give each node `N` simulated GPUs in place of real ones")
	set.StringVar(&f.machine, "simulate-machine", "", "give each node the simulated GPUs and NICs of `MACHINE`, as 'muster-node --help' lists them")
	set.Float64Var(&f.cpus, "cpus", 0, "`N` CPUs that each node offers (default: all of the machine's)")
	set.StringVar(&f.listen, "listen", "", "`IP:PORT` of the head; port 0 takes a free one (default: MUSTER_ADDRESS if that is on loopback, else "+usualAddress+")")
	set.StringVar(&f.http, "http", "", "`IP:PORT` of the dashboard, or off (default: 127.0.0.1, on the port after that of --listen if it is free)")
	return command
}

func (a *app) downCommand() *cobra.Command {
	return &cobra.Command{
		Use: "down", Short: "Stop the local cluster, and all its workers", Long: downHelp, Args: cli.Args(),
		RunE: func(command *cobra.Command, _ []string) error {
			return inBackground(command.Context(), func(cluster *local.Background) error {
				stopped, err := cluster.Down(command.Context())
				if err == nil && stopped == 0 {
					_, err = fmt.Fprintln(a.out(), "Nothing that 'muster up' started is running.")
				} else if err == nil {
					_, err = fmt.Fprintln(a.out(), "The local cluster has stopped. Its logs are in", cluster.Folder)
				}
				return err
			})
		},
	}
}

func inBackground(ctx context.Context, use func(*local.Background) error) error {
	if runtime.GOOS != "linux" {
		return errors.New("a local cluster needs Linux; set MUSTER_ADDRESS to the head of a cluster elsewhere")
	}
	cluster, err := local.OpenBackground(ctx)
	if err != nil {
		return err
	}
	defer cluster.Close()
	return use(cluster)
}

// chosenAddress is where the user's other commands go.
func (a *app) chosenAddress() string {
	chosen := cmp.Or(a.address, os.Getenv("MUSTER_ADDRESS"), usualAddress)
	if address, err := mux.ParseAddress(chosen, mux.DefaultPort); err == nil {
		return address
	}
	return chosen
}

// plan leaves most checks to the head and the nodes, whose flags have the same names.
func (f *upFlags) plan(given func(string) bool, chosen string) (plan local.Plan, err error) {
	if f.nodes < 1 || f.nodes > maxLocalNodes {
		return plan, cli.BadInputf("--nodes is %d; give a number from 1 to %d", f.nodes, maxLocalNodes)
	}
	plan.Listen, plan.HTTP = usualAddress, f.http
	if f.listen != "" {
		if plan.Listen, err = mux.ParseAddress(f.listen, mux.DefaultPort); err != nil {
			return plan, cli.BadInputf("--listen: %w", err)
		}
	} else if mux.IsLoopback(chosen) {
		plan.Listen = chosen
	}
	node := local.Node{SimulatedMachine: f.machine}
	if info, err := os.Stat(f.machine); err == nil && !info.IsDir() {
		if node.SimulatedMachine, err = filepath.Abs(f.machine); err != nil {
			return plan, err
		}
	}
	if given("simulate-gpus") {
		node.SimulatedGPUs = &f.gpus
	}
	if given("cpus") {
		node.CPUs = &f.cpus
	}
	plan.Nodes = slices.Repeat([]local.Node{node}, f.nodes)
	return plan, nil
}

func (a *app) up(ctx context.Context, cluster *local.Background, plan local.Plan, insist bool) error {
	tokenFile, err := auth.TokenFile(a.tokenFile)
	if err == nil {
		tokenFile, err = filepath.Abs(tokenFile)
	}
	if err != nil {
		return err
	}
	record, started, err := cluster.Up(ctx, local.Record{Plan: plan, TokenFile: tokenFile}, insist)
	if errors.Is(err, local.ErrOtherPlan) {
		return fmt.Errorf("%w; leave them out to keep it, or run 'muster down' first, which stops its jobs", err)
	} else if err != nil {
		return err
	}
	c, err := client.Dial(ctx, client.WithAddress(record.Address), client.WithTokenFile(record.TokenFile), client.WithNotices(a.notice))
	if err != nil {
		return fmt.Errorf("the local cluster runs, with its logs in %s, but: %w", cluster.Folder, err)
	}
	defer c.Close()
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return err
	}
	heads, err := c.Heads(ctx)
	if err != nil {
		return err
	}

	var text strings.Builder
	offer, example := describeOffer(nodes)
	if started > 0 {
		fmt.Fprintf(&text, "The local cluster is ready, with %s.\n\n", offer)
	} else {
		fmt.Fprintf(&text, "The local cluster already runs, with %s.\n\n", offer)
	}
	fmt.Fprintf(&text, "  Head       %s\n  Dashboard  %s\n  Logs       %s\n\nTry:\n", record.Address, cmp.Or(heads[0].URL, "off"), cluster.Folder)
	if !reaches(a.chosenAddress(), record) || a.typed("address") {
		fmt.Fprintf(&text, "  export MUSTER_ADDRESS=%s\n", record.Address)
	}
	if record.TokenFile != tokenFile || a.typed("token-file") {
		fmt.Fprintf(&text, "  export MUSTER_TOKEN_FILE=%q\n", record.TokenFile)
	}
	fmt.Fprintf(&text, "  muster run %s\n  muster status\n", example)
	if heads[0].URL != "" {
		text.WriteString("  muster dashboard    # a link that logs you in\n")
	}
	_, err = fmt.Fprintln(a.out(), text.String()+"  muster down")
	return err
}

// reaches reports whether what dials address finds the head.
func reaches(address string, record local.Record) bool {
	_, port, _ := net.SplitHostPort(record.Address)
	return address == record.Address || net.ParseIP(mux.Host(record.Listen)).IsUnspecified() && address == net.JoinHostPort("127.0.0.1", port)
}

// describeOffer says what the live nodes have, and returns the arguments of a job that fits on them.
func describeOffer(nodes []client.NodeInfo) (offer, example string) {
	nodes = slices.DeleteFunc(nodes, func(node client.NodeInfo) bool { return node.State == client.NodeDead })
	gpus, noun := 0, "GPU"
	for _, node := range nodes {
		for _, gpu := range node.GPUs {
			if gpu.Fault == "" {
				gpus++
			}
			if gpu.Simulated {
				noun = "simulated GPU"
			}
		}
	}
	if gpus == 0 {
		return wording.Count(len(nodes), "node") + " and no GPU (--simulate-gpus N pretends some)", `--workers 2 --cpus 0.1 -- sh -c 'echo "rank $RANK of $WORLD_SIZE"'`
	}
	return wording.Count(len(nodes), "node") + " and " + wording.Count(gpus, noun), fmt.Sprintf(`--workers %d --gpus 1 -- sh -c 'echo "rank $RANK has GPU $MUSTER_GPUS of $MUSTER_NODE"'`, min(gpus, 4))
}
