package placement_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"strconv"
	"testing"

	"github.com/muster/muster/placement"
)

// accepted fails the test at any error but a refusal of the input.
func accepted(t *testing.T, err error) bool {
	t.Helper()
	if err != nil && !errors.Is(err, placement.ErrInvalid) {
		t.Fatalf("got %q", err)
	}
	return err == nil
}

// A selector and its opposite divide the nodes between them.
func FuzzSelector(f *testing.F) {
	for _, form := range []string{"H100", "in(A100, H100)", "IN (a)", "in(a,,b)", "in(", "=a", " a b "} {
		f.Add("accel", form, "H100")
	}
	f.Fuzz(func(t *testing.T, key, form, label string) {
		node := placement.Node{Name: "a", Resources: placement.Resources{"CPU": 1}, Labels: map[string]string{key: label}}
		placed := 0
		for _, selector := range []placement.Selector{{key: form}, {key: "!" + form}} {
			if !accepted(t, selector.Validate()) || !accepted(t, node.Validate()) {
				return
			}
			request := placement.Request{Bundles: []placement.Resources{{"CPU": 1}}, Selectors: []placement.Selector{selector}}
			if _, wait := newLedger(t, node).PlanAround(request, nil); wait == nil {
				placed++
			}
		}
		if placed != 1 {
			t.Fatalf("the node matches %d of the two", placed)
		}
	})
}

func FuzzParseMemory(f *testing.F) {
	for _, text := range []string{"16Gi", "1.5 GB", "1_000", "1e3k", "512m", "-1", "NaN", "0x10", "9999999Pi"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		bytes, err := placement.ParseMemory(text)
		if !accepted(t, err) {
			return
		}
		if again, err := placement.ParseMemory(strconv.FormatFloat(bytes, 'f', -1, 64)); err != nil || again != bytes || bytes < 0 {
			t.Fatalf("%v reads back as %v, %v", bytes, again, err)
		}
	})
}

// An amount that is accepted fits on a node that has just that much.
func FuzzAmount(f *testing.F) {
	for _, text := range []string{"1", "0.29", "0.0001", "0.00009", "1.5", `"8"`, "1e14", ".inf", "16Gi"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		quoted, _ := json.Marshal(text)
		for _, resource := range []string{"CPU", "memory", "licence"} {
			request, err := placement.ParseRequest("f", []byte(`{"bundles": [{"`+resource+`": `+string(quoted)+`}]}`))
			if !accepted(t, err) {
				continue
			}
			if _, wait := newLedger(t, placement.Node{Name: "a", Resources: request.Bundles[0]}).PlanAround(request, nil); wait != nil {
				t.Fatalf("%v does not fit in itself: %v", request.Bundles[0], wait)
			}
		}
	})
}

func FuzzParseWiring(f *testing.F) {
	for _, text := range []string{topoOutput, "nics: [mlx5_3]\nmatrix:\n- x nv4 pix\n- NV4 X SYS", `{"matrix": [["X"]]}`, "GPU0 GPU1\nGPU0 X\nNV4"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		wiring, err := placement.ParseWiring("f", data)
		if !accepted(t, err) {
			return
		}
		written, _ := json.Marshal(wiring)
		if again, err := placement.ParseWiring("f", written); err != nil || !reflect.DeepEqual(again.Matrix, wiring.Matrix) {
			t.Fatalf("%s reads back as %v, %v", written, again, err)
		}
	})
}

// Nodes that are accepted can be planned on.
func FuzzParseNodes(f *testing.F) {
	f.Add([]byte(`[{"name": "a", "state": "ALIVE", "resources": {"GPU": 2, "CPU": 32}, "available": {"GPU": 1.5}, "labels": {"k": "v"}}]`))
	f.Add([]byte("- {name: a, resources: &r {GPU: 2}, node_rank: 1, wiring: {matrix: [X NV4, NV4 X]}}\n- {name: b, resources: *r, gpus: [{index: 1, available: 0.5}]}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if nodes, err := placement.ParseNodes("f", data); accepted(t, err) {
			newLedger(t, nodes...).PlanAround(placement.Request{Bundles: placement.Repeat(2, placement.Resources{"GPU": 1})}, nil)
		}
	})
}

func FuzzParseDeviceGroups(f *testing.F) {
	f.Add([]byte(blockAsJSON))
	f.Add([]byte("model: m\ndevice_groups:\n  nproc_per_node: 8\n  policy: {device: GPU, ranks: 0-7, workers: [trainer], cpus_per_rank: 4}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		groups, err := placement.ParseDeviceGroups("f", data)
		if !accepted(t, err) {
			return
		}
		if request, err := groups.Request(placement.Pack); accepted(t, err) && request.Validate() != nil {
			t.Fatalf("its request is refused: %v", request.Validate())
		}
	})
}
