package node

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/observe/web"
)

// serveHTTP opens the HTTP listener, if one is asked for. The node is ready while it is admitted, until life ends.
func (n *node) serveHTTP(life context.Context) (stop func(), err error) {
	if n.HTTP.Address == "" {
		return func() {}, nil
	}
	listener, err := web.Listen(n.HTTP, n.Log)
	if err != nil {
		return nil, err
	}
	ready := func(context.Context) error {
		if life.Err() != nil {
			return errors.New("it is stopping")
		} else if !n.admitted.Load() {
			return errors.New("no leader has admitted it")
		}
		return nil
	}
	n.Log.Info("serving HTTP", zap.String("url", listener.URL(mux.Host(n.HTTP.Address))))
	return listener.Serve(web.Routes{Token: n.Token, Keys: n.dialer.Keys, Ready: ready, Metrics: n.metrics.Gatherer(n.measure)}, n.Log), nil
}
