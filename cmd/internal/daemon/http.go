package daemon

import (
	"crypto/tls"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/observe/web"
)

// HTTPFlags choose a head's or node's HTTP listener.
type HTTPFlags struct{ address, certificate, key string }

// AddHTTP gives a command the flags, with its own help for --http.
func (f *HTTPFlags) AddHTTP(command *cobra.Command, help string) {
	flags := command.Flags()
	flags.StringVar(&f.address, "http", "", help)
	flags.StringVar(&f.certificate, "http-cert", "", "`FILE` with a certificate in PEM, to serve --http as HTTPS")
	flags.StringVar(&f.key, "http-key", "", "`FILE` with the key of --http-cert, in PEM")
}

// HTTP returns what the flags ask for. Without --http, that is the address usual, if it is not empty.
func (f *HTTPFlags) HTTP(usual string) (options web.Options, err error) {
	switch f.address {
	case "off":
		return options, nil
	case "":
		options.Address, options.OrFree = usual, true
	default:
		if options.Address, err = mux.ParseAddress(f.address, ""); err != nil {
			return options, cli.BadInputf("--http is %q: write IP:PORT, such as 127.0.0.1:7401 or 0.0.0.0:7401, or off", f.address)
		}
	}
	switch {
	case f.certificate == "" && f.key == "":
		return options, nil
	case f.certificate == "" || f.key == "":
		return options, cli.BadInputf("--http-cert and --http-key go together: give both")
	case options.Address == "":
		return options, cli.BadInputf("--http-cert needs --http: give the IP:PORT to serve HTTPS on")
	}
	// The files are read for each connection, so a renewal needs no restart.
	options.Certificate = func() (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(f.certificate, f.key)
		return &pair, err
	}
	if _, err := options.Certificate(); err != nil {
		return options, cli.BadInputf("--http-cert and --http-key: %w", err)
	}
	return options, nil
}
