// Command muster reserves resources on a Muster cluster, and runs jobs on it.
package main

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/cmd/internal/progress"
	"github.com/muster/muster/internal/diagnose/examiner"
	"github.com/muster/muster/internal/wording"
)

const help = `Reserve GPUs and CPUs on a Muster cluster, and run jobs on them.

MUSTER_ADDRESS lists the heads, with commas; the default is 127.0.0.1:7400. The
cluster token is in MUSTER_TOKEN, or in the file that a lone head writes.
Names are looked for in MUSTER_NAMESPACE, or else in the namespace "default".

A flag may also come from a variable, such as MUSTER_RUN_GPUS for --gpus of 'muster run', or from the file in --config.

Exit codes: 0 done; 1 failed; 2 bad flags or a bad file; 3 not placed.`

func main() {
	examiner.Main()
	cli.Main(newRoot())
}

// app holds what all commands share.
type app struct {
	root               *cobra.Command
	address, tokenFile string
	namespace          string
	allNamespaces      bool
	json               bool
	// display carries all output, so that no notice or progress lands in the middle of a line.
	display func() *progress.Display
}

func newRoot() *cobra.Command {
	a := &app{root: &cobra.Command{Use: "muster", Long: help}}
	a.display = sync.OnceValue(func() *progress.Display { return progress.New("muster", a.root.OutOrStdout(), a.root.ErrOrStderr()) })
	flags := a.root.PersistentFlags()
	flags.StringVar(&a.address, "address", "", "`ADDR[,ADDR]` of the heads, in place of MUSTER_ADDRESS")
	flags.StringVar(&a.tokenFile, "token-file", "", cli.TokenFileHelp)
	flags.StringVarP(&a.namespace, "namespace", "n", "", "`NAME` of the namespace, in place of MUSTER_NAMESPACE")
	cli.Ambient(flags, "address", "token-file", "namespace")
	a.root.AddCommand(a.nodesCommand(), a.nodeCommand(), a.groupCommand(), a.planCommand(), a.demandCommand(), a.runCommand(), a.jobCommand(),
		a.headCommand(), a.snapshotCommand(), a.metricsCommand())
	a.root.AddCommand(a.upCommand(), a.downCommand())
	a.root.AddCommand(a.statusCommand(), a.eventsCommand(), a.workersCommand())
	a.root.AddCommand(a.dashboardCommand())
	a.root.AddCommand(a.doctorCommand(), a.probeCommand())
	a.addCompletion(a.root)
	return a.root
}

// typed reports whether a flag of every command was on the command line, and so holds for this command alone.
func (a *app) typed(flag string) bool {
	return a.root.Flag(flag).Changed && cli.Origin(a.root.Flag(flag)) == ""
}

// connect calls use with a client.
func (a *app) connect(ctx context.Context, use func(*client.Client) error) error {
	options := []client.Option{client.WithAddress(a.address), client.WithTokenFile(a.tokenFile), client.WithNotices(a.notice), client.WithNamespace(a.namespace)}
	options = append(options, client.WithProgress(a.showProgress()))
	if err := a.checkNamespace(""); err != nil {
		return err
	}
	c, err := client.Dial(ctx, options...)
	if err != nil {
		return err
	}
	defer c.Close()
	return use(c)
}

// action makes the RunE of a command that needs the cluster.
func (a *app) action(run func(ctx context.Context, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		return a.connect(command.Context(), func(c *client.Client) error { return run(command.Context(), c, args) })
	}
}

// withJSON gives a command --json.
func (a *app) withJSON(command *cobra.Command) *cobra.Command {
	command.Flags().BoolVar(&a.json, "json", false, "print JSON")
	return command
}

// out is for all but the workers' own lines. Reasons and causes come from other people's programs.
func (a *app) out() io.Writer { return wording.PrintableWriter(a.display().Stdout()) }

// notice tells the user something that is not the command's output.
func (a *app) notice(text string) { _ = a.writeErr(fmt.Sprintln("muster:", wording.Printable(text))) }

func (a *app) writeErr(text string) error {
	_, err := io.WriteString(a.display().Stderr(), text)
	return err
}
