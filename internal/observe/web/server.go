// Package web is the HTTP listener of a head or node: health, readiness, metrics and profiles.
package web

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/auth"
)

const (
	maxHeader = 16 << 10
	maxBody   = 64 << 10

	readTimeout  = 5 * time.Second
	writeTimeout = 30 * time.Second
	// idleTimeout outlasts Prometheus's default time between scrapes.
	idleTimeout = 90 * time.Second
)

// Routes are what a listener serves.
type Routes struct {
	// Token is the cluster's, and Keys are derived from it.
	Token string
	Keys  *auth.Keys
	// Ready says why the process cannot do its work yet. Anybody may read that, so it names nothing.
	Ready   func(context.Context) error
	Metrics prometheus.Gatherer
	// Other, if set, gets the requests for all other paths, and does its own checks of who asks. A
	// response that takes longer than 30 s must move its deadline, with an http.ResponseController.
	Other http.Handler
}

// Serve answers requests until stop is called, which closes the listener, ends the requests and waits for them.
func (l *Listener) Serve(routes Routes, log *zap.Logger) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	strangers, _ := zap.NewStdLogAt(log.Named("http"), zap.DebugLevel) // It fails only for an unknown level.
	var running sync.WaitGroup
	var waiting idlers
	server := &http.Server{
		Handler:     http.MaxBytesHandler(routes.handler(log), maxBody),
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeader,
		ErrorLog: strangers, DisableGeneralOptionsHandler: true,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnState: func(conn net.Conn, state http.ConnState) {
			waiting.note(conn, state)
			switch state {
			case http.StateNew:
				running.Add(1)
			case http.StateClosed, http.StateHijacked:
				running.Done()
			default:
			}
		},
	}
	running.Go(func() { _ = server.Serve(l) }) // It ends only by Close.
	return func() {
		cancel()
		server.Close()
		running.Wait()
	}
}
