// Package daemon holds the flags that a head and a node share.
package daemon

import (
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/observe/logging"
	"github.com/muster/muster/internal/timing"
)

// Flags are as the user typed them until Check has run.
type Flags struct {
	Listen, Advertise, DataDir, TokenFile string
	// Timing is set by Check.
	Timing                        timing.Timing
	timeouts, logLevel, logFormat string
}

// Add gives a command the flags. Listen is the command's to add, since its default differs.
func (f *Flags) Add(command *cobra.Command) {
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.DataDir, "data-dir", "", "`DIR` for this process's own state (required)")
	flags.StringVar(&f.Advertise, "advertise", "", "`HOST[:PORT]` that others dial, if it is not the one that is listened on")
	flags.StringVar(&f.TokenFile, "token-file", "", cli.TokenFileHelp)
	flags.StringVar(&f.timeouts, "timeouts", "", "`PRESET[,NAME=DURATION]...`, the same on all heads and nodes: default, or slow for a slow network")
	flags.StringVar(&f.logLevel, "log-level", "info", "`LEVEL`: debug, info, warn or error")
	flags.StringVar(&f.logFormat, "log-format", "text", "`FORMAT`: text or json")
}

// Check puts the addresses in their full form, and returns the process's logger.
func (f *Flags) Check(defaultPort string) (log *zap.Logger, err error) {
	if f.DataDir == "" {
		return nil, cli.BadInputf("--data-dir is required: name a folder for this process's state")
	}
	if f.Listen != "" {
		if f.Listen, err = mux.ParseAddress(f.Listen, defaultPort); err != nil {
			return nil, cli.BadInputf("--listen: %w", err)
		}
	}
	if f.Advertise != "" {
		if f.Advertise, err = mux.ParseAddress(f.Advertise, "0"); err != nil {
			return nil, cli.BadInputf("--advertise: %w", err)
		}
	}
	if f.Timing, err = timing.Parse(f.timeouts); err != nil {
		return nil, cli.BadInputf("--timeouts: %w", err)
	}
	log, err = logging.New(f.logLevel, f.logFormat)
	return log, cli.Exit(cli.BadInput, err)
}
