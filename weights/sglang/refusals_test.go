package sglang_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
	"github.com/muster/muster/weights/sglang"
)

// These tests end before a GPU is needed. The rest is in test/torch/sglang.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// noGPU is an index that no machine has.
const noGPU = 4096

const plain = `{"device": "cuda", "nnodes": 1, "tp_size": 1, "pp_size": 1, "dp_size": 1}`

// mock answers for SGLang, and fails the test if it is asked to do more than describe itself.
func mock(t *testing.T, handle http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("the instance got %s %s", r.Method, r.URL)
		}
		handle(w, r)
	}))
	t.Cleanup(server.Close)
	return server
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

// with answers with a plain instance's description, in which these fields override.
func with(fields string) http.HandlerFunc { return answer(200, plain[:len(plain)-1]+","+fields+"}") }

// closedPort is bound for the test, so that nothing else listens on it, but takes no connections.
func closedPort(t *testing.T, server *httptest.Server) int {
	connection, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { connection.Close() })
	return connection.LocalAddr().(*net.TCPAddr).Port
}

func sound(t *testing.T, server *httptest.Server) (sglang.LoadConfig, sglang.UpdateConfig) {
	instance := sglang.Instance{URL: server.URL}
	return sglang.LoadConfig{From: instance, Ports: []int{closedPort(t, server)}, Rank: new(0), GPU: new(noGPU)},
		sglang.UpdateConfig{To: []sglang.Instance{instance}, Listen: "127.0.0.1:0", GPU: new(noGPU)}
}

func tensor() weights.Tensor {
	return weights.Tensor{Name: "w", DType: transport.BF16, Shape: []int64{2, 3}, Device: &transport.DeviceMemory{GPU: noGPU, Size: 12}}
}

func load(ctx context.Context, config sglang.LoadConfig) error {
	_, err := sglang.Load(ctx, config, []weights.Tensor{tensor()})
	return err
}

func connect(ctx context.Context, config sglang.UpdateConfig) error {
	_, err := sglang.Connect(ctx, config)
	return err
}

func want(t *testing.T, err, kind error, words string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v; want %v with %q", err, kind, words)
	}
}

func untouched(t *testing.T) *httptest.Server {
	return mock(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("bad input got as far as %s", r.URL) })
}

func TestLoadRefusesABadConfig(t *testing.T) {
	type config = sglang.LoadConfig
	server := untouched(t)
	for words, spoil := range map[string]func(*config){
		"Rank is missing":                func(c *config) { c.Rank = nil },
		"Rank is -1":                     func(c *config) { c.Rank = new(-1) },
		"Rank is 1, but":                 func(c *config) { c.Rank = new(1) },
		"GPU is missing":                 func(c *config) { c.GPU = nil },
		"GPU is -1":                      func(c *config) { c.GPU = new(-1) },
		"on GPU 4096, but the group":     func(c *config) { c.GPU = new(0) },
		"no Ports":                       func(c *config) { c.Ports = nil },
		"[7 7] must differ":              func(c *config) { c.Ports = []int{7, 7} },
		"[0] must":                       func(c *config) { c.Ports = []int{0} },
		"[65536] must":                   func(c *config) { c.Ports = []int{65536} },
		"negative":                       func(c *config) { c.Timeout = -1 },
		`"" is not the URL`:              func(c *config) { c.From.URL = "" },
		`"127.0.0.1:1" is not the URL`:   func(c *config) { c.From.URL = "127.0.0.1:1" },
		`"instance://127.0.0.1:1" is no`: func(c *config) { c.From.URL = "instance://127.0.0.1:1" },
		`"http://::1:1" is not the URL`:  func(c *config) { c.From.URL = "http://::1:1" },
		"me:xxxxx@":                      func(c *config) { c.From.URL = strings.Replace(server.URL, "//", "//me:secret@", 1) },
	} {
		c, _ := sound(t, server)
		spoil(&c)
		want(t, load(t.Context(), c), nil, words)
	}
}

func TestLoadRefusesBadTensors(t *testing.T) {
	config, _ := sound(t, untouched(t))
	_, err := sglang.Load(t.Context(), config, nil)
	want(t, err, nil, "no tensors")
	for words, spoil := range map[string]func(*weights.Tensor){
		"only to a CUDA device": func(w *weights.Tensor) { w.Device, w.Host = nil, make([]byte, 12) },
		"both Host and Device":  func(w *weights.Tensor) { w.Host = make([]byte, 12) },
		"takes 14 bytes":        func(w *weights.Tensor) { w.Shape = []int64{7} },
		"unknown dtype":         func(w *weights.Tensor) { w.DType = "half" },
		"broadcasts no I16":     func(w *weights.Tensor) { w.DType = transport.I16 },
		"name is empty":         func(w *weights.Tensor) { w.Name = "" },
		"duplicate name":        func(w *weights.Tensor) { w.Name = "w" },
	} {
		bad := tensor()
		bad.Name = "second"
		spoil(&bad)
		_, err := sglang.Load(t.Context(), config, []weights.Tensor{tensor(), bad})
		want(t, err, nil, words)
	}
}

func TestConnectRefusesABadConfig(t *testing.T) {
	type config = sglang.UpdateConfig
	server := untouched(t)
	for words, spoil := range map[string]func(*config){
		"no instances":         func(c *config) { c.To = nil },
		"twice":                func(c *config) { c.To = append(c.To, sglang.Instance{URL: server.URL + "/"}) },
		"is not the URL":       func(c *config) { c.To = append(c.To, sglang.Instance{}) },
		`Listen on ""`:         func(c *config) { c.Listen = "" },
		`Listen on "0.0.0.0:0`: func(c *config) { c.Listen = "0.0.0.0:0" },
		`Listen on "::1:0"`:    func(c *config) { c.Listen = "::1:0" },
		"GPU is missing":       func(c *config) { c.GPU = nil },
		"BucketSize (-1)":      func(c *config) { c.BucketSize = -1 },
		`Pause "later"`:        func(c *config) { c.Pause = "later" },
	} {
		_, c := sound(t, server)
		spoil(&c)
		want(t, connect(t.Context(), c), nil, words)
	}
}

func TestWhatAnInstanceAnswersIsInTheError(t *testing.T) {
	for _, c := range []struct {
		handle http.HandlerFunc
		kind   error
		words  string
	}{
		{answer(400, `{"success": false, "message": "no room"}`), sglang.ErrRefused, "status 400: no room"},
		{answer(200, `{"success": false, "message": "no room"}`), sglang.ErrRefused, "no room"},
		{answer(500, "Internal Server Error\n"), sglang.ErrRefused, "status 500: Internal Server Error"},
		{answer(401, `{"error": "Unauthorized"}`), sglang.ErrRefused, "--admin-api-key"},
		{http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP, sglang.ErrRefused, "status 307"},
		{answer(200, "<html>"), nil, "not SGLang's"},
		{answer(200, "{}"), nil, "not of a router"},
		{func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, transport.ErrPeerLost, "/server_info"},
		{with(`"device": "npu"`), errors.ErrUnsupported, `its device is "npu"`},
		{with(`"pp_size": 2`), errors.ErrUnsupported, "2 pipeline stages"},
		{with(`"dp_size": 4`), errors.ErrUnsupported, "4 data-parallel replicas"},
		{answer(200, plain), nil, "GPU 4096 is none"},
	} {
		loading, updating := sound(t, mock(t, c.handle))
		want(t, load(t.Context(), loading), c.kind, c.words)
		want(t, connect(t.Context(), updating), c.kind, c.words)
	}
}

func TestLoadRefusesAnInstanceThatCannotSend(t *testing.T) {
	for _, c := range []struct {
		fields string
		kind   error
		words  string
	}{
		{`"tp_size": 2`, weights.ErrMismatch, "TP size is 2, and Ports has 1"},
		{`"attn_dp_size": 2`, errors.ErrUnsupported, "data-parallel attention"},
		{`"dp_size": 2, "enable_dp_attention": true`, errors.ErrUnsupported, "data-parallel attention"},
		{`"nnodes": 2`, errors.ErrUnsupported, "2 machines"},
		{`"weight_version": "incomplete:7"`, sglang.ErrHalfUpdated, "incomplete:7"},
	} {
		config, _ := sound(t, mock(t, with(c.fields)))
		want(t, load(t.Context(), config), c.kind, c.words)
	}
}

func TestLoadRefusesAPortInUse(t *testing.T) {
	server := mock(t, answer(200, plain))
	config, _ := sound(t, server)
	config.Ports = []int{server.Listener.Addr().(*net.TCPAddr).Port}
	want(t, load(t.Context(), config), nil, fmt.Sprint("already listens on port ", config.Ports[0]))
}

func TestOnlyRankZeroCallsTheInstance(t *testing.T) {
	server := untouched(t)
	config, _ := sound(t, server)
	config.Ports, config.Rank = append(config.Ports, closedPort(t, server)), new(1)
	want(t, load(t.Context(), config), nil, "GPU 4096 is none")
}

func TestAnOlderInstanceIsAskedByItsOlderRoutes(t *testing.T) {
	routes := http.NewServeMux()
	routes.Handle("/prefix/get_server_info", answer(200, plain))
	routes.Handle("/prefix/get_model_info", with(`"weight_version": "incomplete:old"`))
	config, _ := sound(t, mock(t, routes.ServeHTTP))
	config.From.URL += "/prefix/"
	want(t, load(t.Context(), config), sglang.ErrHalfUpdated, "incomplete:old")
}

func TestASilentInstanceHoldsUpNothing(t *testing.T) {
	asked := make(chan struct{}, 4)
	loading, updating := sound(t, mock(t, func(_ http.ResponseWriter, r *http.Request) {
		asked <- struct{}{}
		<-r.Context().Done()
	}))
	enough := errors.New("enough")
	untilAsked := func() context.Context {
		ctx, cancel := context.WithCancelCause(t.Context())
		go func() { <-asked; cancel(enough) }()
		return ctx
	}
	want(t, load(untilAsked(), loading), enough, "/server_info")
	want(t, connect(untilAsked(), updating), enough, "/server_info")

	loading.Timeout, updating.Timeout = time.Millisecond, time.Millisecond
	want(t, load(t.Context(), loading), context.DeadlineExceeded, "Timeout of 1ms")
	want(t, connect(t.Context(), updating), context.DeadlineExceeded, "Timeout of 1ms")
}
