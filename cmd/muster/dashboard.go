package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/attach"
	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
)

const dashboardHelp = `Print a link that logs a browser in to the dashboard. It works once, within 5 minutes.

The link is for the first head that answers, whether or not there is a leader. Whoever
opens it can see the whole cluster and its logs for 12 hours, and can change nothing.`

// headPatience is how long each head has to give a link.
const headPatience = 3 * time.Second

// dashboardLink is what `muster dashboard --json` prints.
type dashboardLink struct {
	URL     string    `json:"url"`
	Expires time.Time `json:"expires"`
	Head    string    `json:"head"`
}

func (a *app) dashboardCommand() *cobra.Command {
	var open bool
	command := a.withJSON(&cobra.Command{
		Use: "dashboard", Short: "Print a one-time link to the dashboard", Long: dashboardHelp, Args: cli.Args(),
		RunE: func(command *cobra.Command, _ []string) error {
			link, err := a.askForLink(command.Context())
			if err != nil {
				return err
			}
			if err := a.print(link, func(t *table) { t.row(link.URL) }); err != nil {
				return err
			}
			if hint := tunnelHint(link, os.Getenv("SSH_CONNECTION") != ""); hint != "" {
				a.notice(hint)
			}
			if open {
				return openBrowser(link.URL)
			}
			return nil
		},
	})
	command.Flags().BoolVar(&open, "open", false, "also open the link in this machine's browser")
	return command
}

// askForLink goes to the heads one by one. A client would wait for a leader, and the dashboard is also for when there is none.
func (a *app) askForLink(ctx context.Context) (dashboardLink, error) {
	setting := attach.From(ctx)
	heads, err := mux.ParseAddresses(cmp.Or(a.address, setting.Heads, os.Getenv("MUSTER_ADDRESS"), "127.0.0.1:"+mux.DefaultPort))
	if err != nil {
		return dashboardLink{}, cli.BadInputf("the address of the cluster: %w", err)
	}
	token := setting.Token
	if token == "" {
		if token, err = auth.FindToken(a.tokenFile); err != nil {
			return dashboardLink{}, err
		}
	}
	keys, err := auth.NewKeys([]byte(token))
	if err != nil {
		return dashboardLink{}, fmt.Errorf("%w: %w", client.ErrWrongToken, err)
	}
	var failures []error
	for _, head := range heads {
		given, err := askHead(ctx, mux.Dialer{Network: setting.Network, Keys: keys}, head)
		if err == nil {
			expires := time.Now().Add(time.Duration(given.LifeSeconds) * time.Second).UTC().Truncate(time.Second)
			return dashboardLink{URL: given.Page + "#login=" + given.Secret, Expires: expires, Head: head}, nil
		} else if ctx.Err() != nil {
			return dashboardLink{}, context.Cause(ctx)
		}
		failures = append(failures, fmt.Errorf("no link from the head at %s: %w", head, err))
	}
	return dashboardLink{}, errors.Join(failures...)
}

func askHead(ctx context.Context, dialer mux.Dialer, head string) (*pb.DashboardLink, error) {
	channel, err := dialer.Channel(head)
	if err != nil {
		return nil, err
	}
	defer channel.Close()
	ctx, cancel := context.WithTimeout(ctx, headPatience)
	defer cancel()
	link, err := pb.NewDashboardClient(channel).Login(ctx, &pb.Empty{})
	if dialErr := channel.DialError(); errors.Is(dialErr, auth.ErrWrongToken) {
		return nil, dialErr
	} else if dialErr != nil {
		return nil, fmt.Errorf("%w; start a head, or set MUSTER_ADDRESS", dialErr)
	} else if err != nil {
		return nil, errors.New(status.Convert(err).Message())
	}
	return link, nil
}

// tunnelHint says how to reach a dashboard that listens on the loopback of another machine than the browser's.
func tunnelHint(link dashboardLink, overSSH bool) string {
	page, err := url.Parse(link.URL)
	if err != nil || !onLoopback(page.Hostname()) {
		return ""
	}
	machine := mux.Host(link.Head)
	if onLoopback(machine) {
		if machine, err = os.Hostname(); err != nil || !overSSH {
			return ""
		}
	}
	return fmt.Sprintf("the dashboard listens only on the loopback of %s. On your browser's machine, first run: ssh -N -L %s:%s %[1]s", machine, page.Port(), page.Host)
}

func onLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
