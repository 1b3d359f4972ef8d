// Package cli is what the three commands share: flags from the environment and a file, signals, error messages and exit codes.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/observe/logging"
	"github.com/muster/muster/internal/wording"
	"github.com/muster/muster/placement"
)

// The exit codes, beside 0.
const (
	Failed    = 1
	BadInput  = 2
	NotPlaced = 3
)

// TokenFileHelp describes --token-file.
const TokenFileHelp = "`FILE` with the cluster token, unless MUSTER_TOKEN is set (default: MUSTER_TOKEN_FILE, else ~/.config/muster/token)"

// exitError is an error that has its own exit code.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// Exit makes err end the command with code.
func Exit(code int, err error) error {
	if err == nil {
		return nil
	}
	return exitError{err, code}
}

// BadInputf returns an error about a flag or a file.
func BadInputf(format string, args ...any) error { return Exit(BadInput, fmt.Errorf(format, args...)) }

// Main runs a command, and exits. The first SIGINT or SIGTERM ends the command's context, and a second one the process.
func Main(root *cobra.Command) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		received := (<-signals).(syscall.Signal)
		signal.Stop(signals)
		cancel(Exit(128+int(received), errors.New("interrupted")))
	}()
	os.Exit(Run(ctx, root))
}

// Equip gives a program --config and --version, if it lacks them.
func Equip(root *cobra.Command) {
	if root.Version != "" {
		return
	}
	root.Version = version()
	root.PersistentFlags().String(configFlag, "", "YAML `FILE` with values for flags that are neither typed nor in the environment")
	root.Flags().Bool(versionFlag, false, "print the version")
}

// instead is nil, but in a build with the tag listflags.
var instead func(root *cobra.Command)

// Run runs a command, reports its error, and returns its exit code.
func Run(ctx context.Context, root *cobra.Command) int {
	root.SilenceErrors, root.SilenceUsage = true, true
	Equip(root)
	if root.HasSubCommands() {
		root.InitDefaultCompletionCmd()
	} else {
		root.CompletionOptions.DisableDefaultCmd = true // Its script would take over the name of coreutils' head, or of Node.js.
	}
	if instead != nil {
		instead(root)
		return 0
	}
	parsed := false
	prepare(root, &parsed)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if !parsed {
		complain(command, fmt.Sprintf("%s; see `%s --help`", strings.TrimSpace(err.Error()), command.CommandPath()))
		return BadInput
	}
	complain(command, err.Error()+origins(command, err.Error()))
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	} else if errors.Is(err, placement.ErrInvalid) {
		return BadInput
	}
	return Failed
}

// complain prints why a command ends. For a head or node that logs JSON, that is one more line of its log.
func complain(command *cobra.Command, text string) {
	if format := command.Flags().Lookup("log-format"); format != nil && format.Value.String() == "json" {
		if log, err := logging.Alone("error", "json"); err == nil {
			log.Error(text)
			return
		}
	}
	fmt.Fprintf(wording.PrintableWriter(command.ErrOrStderr()), "%s: %s\n", command.Root().Name(), text) // An error may quote a worker, or a file.
}

// prepare has each command note that its flags and arguments were accepted, and fill in its other flags, and
// one that only holds others refuse what is none of them. cobra would exit with 0.
func prepare(command *cobra.Command, parsed *bool) {
	for _, child := range command.Commands() {
		prepare(child, parsed)
	}
	if run := command.RunE; run != nil {
		command.RunE = func(command *cobra.Command, args []string) error {
			*parsed = true
			if err := Configure(command); err != nil {
				return err
			}
			return run(command, args)
		}
		return
	}
	command.Args, command.SuggestionsMinimumDistance = cobra.ArbitraryArgs, 2
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			command.PrintErr(command.UsageString())
			return errors.New("name a command")
		} else if near := command.SuggestionsFor(args[0]); len(near) > 0 {
			return fmt.Errorf("unknown command %q (did you mean %q?)", args[0], near[0])
		}
		return fmt.Errorf("unknown command %q", args[0])
	}
}

// Args accepts exactly the named arguments.
func Args(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return fmt.Errorf("%s is missing", names[len(args)])
		} else if len(args) > len(names) {
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}
