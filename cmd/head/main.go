// Command head keeps a Muster cluster's ledger, and places its groups.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/cmd/internal/daemon"
	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/head"
	"github.com/muster/muster/internal/head/dashboard"
	"github.com/muster/muster/internal/mux"
)

const help = `A head keeps a Muster cluster's ledger on disk, and places its groups.

A lone head makes the cluster token if there is none, where the nodes and commands
of the same user find it. Copy that file to other machines, or set MUSTER_TOKEN.
Three or five heads elect a leader; give each the same token and the same --peers.
To add one to a cluster that runs, start it with --standby, and run 'muster head add'.
Those two flags choose the heads only while the data folder is empty.

Stopping a head stops no work.`

type flags struct {
	daemon.Flags
	daemon.HTTPFlags
	peers        []string
	standby      bool
	dashboardURL string
}

func main() {
	if os.Getenv("GOGC") == "" {
		paceCollections()
	}
	var f flags
	command := &cobra.Command{
		Use: "head --data-dir DIR [--listen IP:PORT] [--peers ADDR,ADDR,ADDR | --standby]", Long: help, Args: cli.Args(), DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, _ []string) error { return f.run(command.Context()) },
	}
	command.Flags().StringVar(&f.Listen, "listen", "127.0.0.1:"+mux.DefaultPort, "`IP:PORT` to listen on, TCP and UDP; port 0 takes a free one")
	command.Flags().StringArrayVar(&f.peers, "peers", nil, "`ADDR,ADDR,ADDR` of the heads that found the cluster, this one included")
	command.Flags().BoolVar(&f.standby, "standby", false, "on an empty folder, found no cluster, and wait for 'muster head add'")
	f.AddHTTP(command, httpHelp)
	command.Flags().StringVar(&f.dashboardURL, "dashboard-url", "", "`URL` at which browsers reach --http, if that is by a name or through a proxy")
	f.Add(command)
	daemon.Main(command)
}

func (f *flags) run(ctx context.Context) error {
	log, err := f.Check(mux.DefaultPort)
	if err != nil {
		return err
	} else if f.Listen == "" {
		return cli.BadInputf("--listen is empty: write IP:PORT")
	}
	defer func() { _ = log.Sync() }()
	config := head.Config{Listen: f.Listen, Advertise: f.Advertise, DataDir: f.DataDir, Standby: f.standby, Timing: f.Timing, Network: mux.OS{}, Log: log}
	if len(f.peers) > 0 && f.standby {
		return cli.BadInputf("--peers founds a cluster, and --standby waits to be added to one: give only one of them")
	} else if len(f.peers) > 0 {
		if config.Peers, err = mux.ParseAddresses(f.peers...); err != nil {
			return cli.BadInputf("--peers: %w", err)
		} else if len(slices.Compact(slices.Sorted(slices.Values(config.Peers)))) < len(config.Peers) {
			return cli.BadInputf("--peers lists a head twice")
		}
	}
	if config.HTTP, err = f.HTTP(usualHTTP(ctx, f.Listen, config.Peers)); err != nil {
		return err
	}
	if f.dashboardURL != "" {
		if config.DashboardURL, err = dashboard.ParseURL(f.dashboardURL); err != nil {
			return cli.BadInputf("--dashboard-url: %w", err)
		} else if config.HTTP.Address == "" {
			return cli.BadInputf("--dashboard-url is of no use with --http off: give only one of them")
		}
	}
	if config.Token, err = f.token(len(config.Peers) <= 1 && !f.standby, log); err != nil {
		return err
	}
	config.Listening = func(address string) { f.explainJoining(log, address, config.Peers) }
	if err = head.Run(ctx, config); errors.Is(err, head.ErrNotAmongPeers) {
		return cli.Exit(cli.BadInput, err)
	} else if err == nil {
		log.Info("head has stopped")
	}
	return err
}

func (f *flags) token(lone bool, log *zap.Logger) (string, error) {
	token, err := auth.FindToken(f.TokenFile)
	if !errors.Is(err, auth.ErrNoToken) {
		return token, cli.Exit(cli.BadInput, err)
	} else if !lone {
		return "", cli.BadInputf("several heads must be given one token: set MUSTER_TOKEN on each to the same output of `openssl rand -hex 32`, or give --token-file")
	}
	file, err := auth.TokenFile(f.TokenFile)
	if err != nil {
		return "", err
	}
	if token, err = auth.MakeToken(file); err != nil {
		return "", fmt.Errorf("cannot write a new token: %w; give --token-file, or set MUSTER_TOKEN", err)
	}
	log.Info("made a cluster token; other machines need a copy of its file", zap.String("file", file))
	return token, nil
}
