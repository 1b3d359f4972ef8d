package web

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/auth"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type site struct {
	Routes
	t      *testing.T
	url    string
	client *http.Client
	ready  atomic.Bool
	stop   func()
}

func serve(t *testing.T, options Options, other http.HandlerFunc) *site {
	s := &site{t: t, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	s.Routes = Routes{Token: auth.NewToken(), Metrics: prometheus.NewRegistry(), Other: other, Ready: func(context.Context) error {
		if !s.ready.Load() {
			return errors.New("it is early")
		}
		return nil
	}}
	s.Keys = must(auth.NewKeys([]byte(s.Token)))
	listener := must(Listen(options, zap.NewNop()))
	s.url, s.stop = listener.URL("outward"), listener.Serve(s.Routes, zap.NewNop())
	t.Cleanup(s.stop)
	return s
}

func (s *site) want(code int, method, path, authorization, body string) {
	s.t.Helper()
	request := must(http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body)))
	request.Header.Set("Authorization", authorization)
	response, err := s.client.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != code {
		s.t.Errorf("%s %s with %.30q gave %s, want %d", method, path, authorization, response.Status, code)
	}
}

var anyPort = Options{Address: "127.0.0.1:0"}

func TestEachTokenOpensOnlyItsRoutes(t *testing.T) {
	s := serve(t, anyPort, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	foreign := must(auth.NewKeys([]byte(auth.NewToken()))).MetricsToken()
	for authorization, codes := range map[string][2]int{
		"":                                {401, 401},
		"Bearer":                          {401, 401},
		s.Token:                           {401, 401},
		"Basic " + s.Token:                {401, 401},
		"Bearer " + s.Token[1:]:           {401, 401},
		"Bearer " + foreign:               {401, 401},
		"Bearer " + s.Keys.MetricsToken(): {200, 401},
		"bearer " + s.Token:               {200, 200},
	} {
		s.want(codes[0], "GET", "/metrics", authorization, "")
		s.want(codes[1], "GET", "/debug/pprof/heap", authorization, "")
		s.want(200, "GET", "/healthz", authorization, "")
		s.want(http.StatusTeapot, "GET", "/elsewhere", authorization, "")
	}
	s.want(405, "POST", "/healthz", "", "")
	s.want(503, "GET", "/readyz", "", "")
	s.ready.Store(true)
	s.want(200, "GET", "/readyz", "", "")
}

func TestRequestsAreBounded(t *testing.T) {
	s := serve(t, anyPort, func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err != nil {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
	})
	s.want(200, "POST", "/", "", strings.Repeat("x", maxBody))
	s.want(413, "POST", "/", "", strings.Repeat("x", maxBody+1))
	s.want(431, "GET", "/healthz", strings.Repeat("x", 2*maxHeader), "")
}

func TestTheOldestIdlerMakesWay(t *testing.T) {
	var waiting idlers
	var conns []net.Conn
	for i := range maxIdlers + 2 {
		conn, _ := net.Pipe()
		conns = append(conns, conn)
		if waiting.note(conn, http.StateNew); i == 0 {
			waiting.note(conn, http.StateActive)
		}
	}
	for i, conn := range conns {
		if closed := conn.SetDeadline(time.Time{}) != nil; closed != (i == 1) {
			t.Errorf("connection %d: closed is %v", i, closed)
		}
	}
}

func TestStopEndsAStreamAndWaitsForIt(t *testing.T) {
	var ended atomic.Bool
	s := serve(t, anyPort, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		ended.Store(true)
	})
	defer must(s.client.Do(must(http.NewRequestWithContext(t.Context(), "GET", s.url, nil)))).Body.Close() //nolint:bodyclose // It is closed here.
	if s.stop(); !ended.Load() {
		t.Error("a handler outlived stop")
	}
}

func TestOnlyADefaultPortGivesWay(t *testing.T) {
	taken := strings.TrimPrefix(serve(t, anyPort, http.NotFound).url, "http://")
	if _, err := Listen(Options{Address: taken}, zap.NewNop()); err == nil || !strings.Contains(err.Error(), "--http") {
		t.Errorf("got %v", err)
	}
	if s := serve(t, Options{Address: taken, OrFree: true}, http.NotFound); s.url == "http://"+taken || !strings.HasPrefix(s.url, "http://127.0.0.1:") {
		t.Errorf("it is at %s", s.url)
	}
}

func TestACertificateMakesItHTTPS(t *testing.T) {
	issuer := httptest.NewTLSServer(http.NotFoundHandler())
	defer issuer.Close()
	s := serve(t, Options{Address: anyPort.Address, Certificate: func() (*tls.Certificate, error) { return &issuer.TLS.Certificates[0], nil }}, http.NotFound)
	s.client = issuer.Client()
	s.want(200, "GET", "/healthz", "", "")
	s.url = strings.Replace(s.url, "https:", "http:", 1)
	s.want(400, "GET", "/healthz", "", "")
}
