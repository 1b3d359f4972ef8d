package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/auth"
)

const metricsTokenHelp = `Print the token to give Prometheus. It opens /metrics on every head and node, and nothing else.

It is derived from the cluster token, so it needs no head, and changes only when that does.`

func (a *app) metricsCommand() *cobra.Command {
	command := &cobra.Command{Use: "metrics", Short: "Let Prometheus read the metrics"}
	command.AddCommand(&cobra.Command{
		Use: "token", Short: "Print the token that opens only /metrics", Long: metricsTokenHelp, Args: cli.Args(),
		RunE: func(*cobra.Command, []string) error {
			token, err := auth.FindToken(a.tokenFile)
			if err != nil {
				return err
			}
			keys, err := auth.NewKeys([]byte(token))
			if err == nil {
				_, err = fmt.Fprintln(a.out(), keys.MetricsToken())
			}
			return err
		},
	})
	return command
}
