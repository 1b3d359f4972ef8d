package placement_test

import (
	"reflect"
	"testing"

	"github.com/muster/muster/placement"
)

func TestParseNodesReadsTheListing(t *testing.T) {
	nodes, err := placement.ParseNodes("nodes.json", []byte(`[
	  {"name": "a", "state": "ALIVE", "address": "10.0.0.1:7400", "labels": {"model": "NVIDIA H100"},
	   "resources": {"GPU": 2, "CPU": 32}, "available": {"GPU": 1.5, "CPU": 0},
	   "gpus": [{"index": 4, "available": 1, "uuid": "GPU-1"}, {"index": 5, "available": 0.5}]},
	  {"name": "b", "state": "DEAD", "resources": {"GPU": 8}},
	  {"name": "c", "state": "DRAINING", "resources": {"GPU": 8}},
	  {"name": "d", "resources": {"GPU": 3, "memory": "1Ki"}, "available": {"GPU": 1.5}, "gpus": null}]`))
	if err != nil || len(nodes) != 2 || nodes[0].Labels["model"] != "NVIDIA H100" {
		t.Fatalf("got %+v, %v", nodes, err)
	}
	ledger := newLedger(t, nodes...)
	got := []any{ledger.Available("a"), ledger.AvailableGPUs("a"), ledger.Available("d"), ledger.AvailableGPUs("d")}
	want := []any{
		placement.Resources{"GPU": 1.5, "CPU": 0}, map[int]float64{4: 1, 5: 0.5},
		placement.Resources{"GPU": 1.5, "memory": 1024}, map[int]float64{0: 0, 1: 0.5, 2: 1},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestParseNodesRefusesWithTheLine(t *testing.T) {
	const node = "- name: a\n  resources: {GPU: 2}\n"
	for text, want := range map[string]string{
		"name: a":                               "1: the file is a mapping; it must be a list",
		node + "- name: b":                      "3: a node needs a name and resources",
		node + node:                             `3: the node "a" is listed twice, first on line 1`,
		node + "  state: ALVE":                  `3: unknown state "ALVE"; did you mean "ALIVE"?`,
		node + "  available: {GPU: 3}":          `3: node "a": available: GPU is 3, but the node has only 2`,
		node + "  available: {CPU: -1}":         `3: node "a": available: CPU is -1`,
		node + "  gpus: [4]":                    `3: node "a": it has 2 GPUs, but lists 1 device`,
		node + "  gpus: [4, 4]":                 `3: node "a": GPU 4 is listed twice`,
		node + "  gpus: [-1, 4]":                `3: node "a": the GPU index -1 is negative`,
		node + "  gpus: [{available: 2}, 1]":    `3: node "a": the free share of GPU 0 is 2`,
		node + "  labels: {my rack: r1}":        `3: node "a": the label key "my rack" has white space`,
		"- {name: a, resources: {GPU: 0.5}}":    `1: node "a": GPU is 0.5; a node has a whole number of GPUs`,
		"- {name: a, resources: {GPU: 100000}}": `1: node "a": GPU is 100000; a node has a whole number of GPUs, up to 4096`,
	} {
		_, err := placement.ParseNodes("nodes.yaml", []byte(text))
		wantInvalid(t, err, "nodes.yaml:"+want)
	}
}
