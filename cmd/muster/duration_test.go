package main

import (
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestEveryDurationMayBeABareNumberOfSeconds(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if placeholder, _ := pflag.UnquoteUsage(flag); placeholder != "DURATION" && placeholder != "duration" {
				return
			}
			if err := flag.Value.Set("90"); err != nil || flag.Value.String() != "1m30s" {
				t.Errorf("%s --%s 90 gives %s, %v", command.CommandPath(), flag.Name, flag.Value, err)
			}
		})
		for _, child := range command.Commands() {
			visit(child)
		}
	}
	visit(newRoot())
}
