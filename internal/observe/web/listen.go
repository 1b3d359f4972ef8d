package web

import (
	"crypto/tls"
	"fmt"
	"net"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/mux"
)

// Options say where and how a head or node serves HTTP. With the zero value it does not.
type Options struct {
	// Address is as mux.ParseAddress returns it.
	Address string
	// OrFree takes a free port on the same host if Address cannot be had.
	OrFree bool
	// Certificate, if set, makes it HTTPS. It is called for each handshake.
	Certificate func() (*tls.Certificate, error)
}

// A Listener is a bound port that is not yet served.
type Listener struct {
	net.Listener
	options Options
}

// Listen binds the port, which must be asked for.
func Listen(options Options, log *zap.Logger) (*Listener, error) {
	socket, err := bind(options.Address)
	if err != nil && options.OrFree {
		log.Info("the usual port for HTTP is taken, so a free one is used; --http chooses one", zap.String("taken", options.Address))
		socket, err = bind(net.JoinHostPort(mux.Host(options.Address), "0"))
	}
	if err != nil {
		return nil, fmt.Errorf("--http: %w; give another address, or off", err)
	}
	if options.Certificate != nil {
		socket = tls.NewListener(socket, &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return options.Certificate() },
		})
	}
	return &Listener{socket, options}, nil
}

// bind keeps 0.0.0.0 from opening IPv6 too.
func bind(address string) (net.Listener, error) {
	if net.ParseIP(mux.Host(address)).To4() != nil {
		return net.Listen("tcp4", address)
	}
	return net.Listen("tcp", address)
}

// URL returns where the routes are, with no slash at its end. A wildcard cannot be dialled, so outward stands in for it.
func (l *Listener) URL(outward string) string {
	address, _ := mux.Advertised("", net.JoinHostPort(mux.Host(l.options.Address), "0"), l.Addr(), func() (string, error) { return outward, nil })
	if l.options.Certificate != nil {
		return "https://" + address
	}
	return "http://" + address
}
