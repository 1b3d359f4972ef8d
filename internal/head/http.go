package head

import (
	"go.uber.org/zap"

	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/observe/web"
)

// serveHTTP opens the HTTP listener, if one is asked for, and sets the head's URL.
func (h *head) serveHTTP() (stop func(), err error) {
	if h.HTTP.Address == "" {
		return func() {}, nil
	}
	listener, err := web.Listen(h.HTTP, h.Log)
	if err != nil {
		return nil, err
	}
	h.url = listener.URL(mux.Host(h.address))
	routes := web.Routes{Token: h.Token, Keys: h.dialer.Keys, Ready: (&readiness{head: h}).check, Metrics: h.metrics.Gatherer(h.measure)}
	if routes.Other, err = h.openDashboard(); err != nil {
		listener.Close()
		return nil, err
	}
	h.Log.Info("serving HTTP", zap.String("url", h.url))
	return listener.Serve(routes, h.Log), nil
}
