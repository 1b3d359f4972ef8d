//go:build torch

package sglang_test

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"testing"

	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
	"github.com/muster/muster/weights/sglang"
)

// model is not in order of name. Its matrices are split by rows among the TP ranks.
var model = []struct {
	name, torch string
	dtype       transport.DType
	shape       []int64
}{
	{"model.embed_tokens.weight", "bfloat16", transport.BF16, []int64{130, 250}},
	{"model.layers.0.up_proj.weight", "float8_e4m3fn", transport.F8E4M3, []int64{6, 7}},
	{"model.layers.0.scale", "float32", transport.F32, []int64{}},
	{"model.layers.0.empty", "int32", transport.I32, []int64{0}},
	{"model.layers.0.rotary.inv_freq", "float32", transport.F32, []int64{8}},
	{"model.layers.0.mask", "bool", transport.Bool, []int64{3}},
	{"model.norm.weight", "float16", transport.F16, []int64{300}},
	{"lm_head.weight", "bfloat16", transport.BF16, []int64{64, 300}},
}

// A standIn is a running stand_in.py. The exported fields are its settings.
type standIn struct {
	Host string
	// Its TP ranks take the GPUs from GPU on.
	TP, GPU int
	// Old is SGLang 0.5.9. Eager makes an update group's communicator at once, as if torch were bound to a device.
	Old, Eager       bool
	APIKey, AdminKey string
	Model            [][]any

	sglang.Instance `json:"-"`
}

type state struct {
	Version string
	Paused  bool
	Calls   []struct {
		Route   string
		Request map[string]any
	}
	Ranks []struct {
		Groups  []string
		Weights map[string][]byte
	}
}

func (s state) routes() (routes []string) {
	for _, call := range s.Calls {
		routes = append(routes, call.Route)
	}
	return routes
}

func serve(t *testing.T, s standIn) standIn {
	s.Host = cmp.Or(s.Host, "127.0.0.1")
	for _, p := range model {
		s.Model = append(s.Model, []any{p.name, p.torch, p.shape})
	}
	settings, err := json.Marshal(s)
	ok(t, err)
	port := script(t, "stand_in.py", string(settings))()
	s.Instance = sglang.Instance{URL: "http://" + net.JoinHostPort(s.Host, port), APIKey: s.APIKey, AdminKey: s.AdminKey}
	return s
}

// tell calls one of the stand-in's own routes.
func (s standIn) tell(t *testing.T, route, body string) (now state) {
	t.Helper()
	request, err := http.NewRequestWithContext(bounded(t), http.MethodPost, s.URL+"/stand_in/"+route, bytes.NewBufferString(body))
	ok(t, err)
	response, err := http.DefaultClient.Do(request)
	ok(t, err)
	defer response.Body.Close()
	ok(t, json.NewDecoder(response.Body).Decode(&now))
	return now
}

func (s standIn) state(t *testing.T) state { return s.tell(t, "state", "{}") }

// fault has the stand-in "refuse" a route, "stall" in it, or "change" its version there, until the test ends.
func (s standIn) fault(t *testing.T, kind, route string) {
	s.tell(t, "fault", fmt.Sprintf("{%q: %q}", route, kind))
	t.Cleanup(func() { s.tell(t, "fault", fmt.Sprintf(`{%q: ""}`, route)) })
}

// onStall runs a call, and does something else once the stand-in has stalled in it.
func (s standIn) onStall(t *testing.T, call func() error, do func()) error {
	outcome := make(chan error, 1)
	go func() { outcome <- call() }()
	s.tell(t, "await_stall", "{}")
	do()
	return <-outcome
}

// random returns one of so many ranks' tensors, in host memory.
func random(t *testing.T, ranks int) (tensors []weights.Tensor) {
	for _, p := range model {
		shape := append([]int64(nil), p.shape...)
		if len(shape) == 2 {
			shape[0] /= int64(ranks)
		}
		size, err := p.dtype.Size(shape...)
		ok(t, err)
		data := make([]byte, size)
		_, _ = rand.Read(data) // It never fails.
		tensors = append(tensors, weights.Tensor{Name: p.name, DType: p.dtype, Shape: shape, Host: data})
	}
	return tensors
}

// onGPU returns a copy in device memory.
func onGPU(t *testing.T, ordinal int, tensors []weights.Tensor) []weights.Tensor {
	tensors = slices.Clone(tensors)
	for i, tensor := range tensors {
		memory := transport.DeviceMemory{GPU: ordinal}
		if len(tensor.Host) > 0 {
			memory = cudatest.Alloc(t, cudatest.Open(t, ordinal), int64(len(tensor.Host)))
			cudatest.Write(t, memory, tensor.Host)
		}
		tensors[i].Host, tensors[i].Device = nil, &memory
	}
	return tensors
}
