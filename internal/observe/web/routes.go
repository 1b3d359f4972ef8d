package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/http/pprof"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
)

// maxScrapes leaves room for two Prometheus servers and a person.
const maxScrapes = 4

func (r Routes) handler(log *zap.Logger) http.Handler {
	failures, _ := zap.NewStdLogAt(log.Named("metrics"), zap.WarnLevel) // It fails only for an unknown level.
	// A compressor would take a megabyte to save some kilobytes.
	metrics := promhttp.HandlerFor(r.Metrics, promhttp.HandlerOpts{
		ErrorLog: failures, ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: maxScrapes, DisableCompression: true,
	})
	profile := func(serve http.HandlerFunc) http.Handler { return guard(serve, "the cluster token", r.Token) }

	routes := http.NewServeMux()
	routes.Handle("/healthz", readOnly(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })))
	routes.Handle("/readyz", readOnly(http.HandlerFunc(r.serveReadiness)))
	routes.Handle("/metrics", guard(readOnly(metrics), "what `muster metrics token` prints", r.Token, r.Keys.MetricsToken()))
	routes.Handle("/debug/pprof/", profile(pprof.Index))
	routes.Handle("/debug/pprof/profile", profile(pprof.Profile))
	routes.Handle("/debug/pprof/trace", profile(pprof.Trace))
	if r.Other != nil {
		routes.Handle("/", r.Other)
	}
	return routes
}

func (r Routes) serveReadiness(w http.ResponseWriter, request *http.Request) {
	if err := r.Ready(request.Context()); err != nil {
		http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func readOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method != http.MethodGet && request.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "this route takes only GET", http.StatusMethodNotAllowed)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, request)
	})
}

// guard admits the bearers of any of tokens, and tells others what is wanted.
func guard(next http.Handler, wanted string, tokens ...string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
		shown := sha256.Sum256([]byte(strings.TrimSpace(token))) // Hashes hide the length too.
		if !strings.EqualFold(scheme, "Bearer") || !slices.ContainsFunc(tokens, func(token string) bool {
			right := sha256.Sum256([]byte(token))
			return subtle.ConstantTimeCompare(shown[:], right[:]) == 1
		}) {
			w.Header().Set("WWW-Authenticate", `Bearer realm="muster"`)
			http.Error(w, `send the header "Authorization: Bearer TOKEN", with `+wanted, http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, request)
	})
}
