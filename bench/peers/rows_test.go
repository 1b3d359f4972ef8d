//go:build linux

package main

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func took(name string, ours bool, costs ...float64) *outcome {
	o := &outcome{contender: contender{name: name, ours: ours}}
	for _, cost := range costs {
		o.samples = append(o.samples, sample{cost: cost})
	}
	return o
}

func failed(name string, ours bool) *outcome {
	return &outcome{contender: contender{name: name, ours: ours}, err: errors.New("it is not installed")}
}

func measured(t *testing.T, name string, outcomes map[string][]*outcome) []line {
	t.Helper()
	chosen, err := chooseRows(name)
	if err != nil {
		t.Fatal(err)
	}
	lines, err := chosen[0].measure(&bench{outcomes: outcomes})
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

func TestARatioAboveOneMeansMusterIsBetterInAnyUnit(t *testing.T) {
	for name, want := range map[string][2]float64{"launch": {250, 2000}, "call_sync": {4, 0.5}} {
		l := measured(t, name, map[string][]*outcome{name: {took("Go", true, 0.25, 1, 0.125), took("peer", false, 2, 2, 4)}})[0]
		if got := [2]float64{l.Muster, *l.Peer}; got != want || *l.Ratio != 8 || !slices.Equal(l.RatioSpread, []float64{2, 32}) {
			t.Errorf("%s: got %v, a ratio of %v within %v; want %v, and 8 within 2 and 32", name, got, *l.Ratio, l.RatioSpread, want)
		}
		if l.missed() != (name == "launch") {
			t.Errorf("%s has a floor of %v, and missed is %v", name, l.Floor, l.missed())
		}
	}
}

func TestAPeerThatDidNotRunHasAReasonAndNoFigure(t *testing.T) {
	lines := measured(t, "kv_local", map[string][]*outcome{"kv_local": {took("Go", true, 1), failed("memcpy", false), took("UCX put", false, 2)}})
	path := filepath.Join(t.TempDir(), "rows.json")
	if err := writeJSON(path, lines); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(path)
	var rows []map[string]any
	if err := json.Unmarshal(data, &rows); err != nil {
		t.Fatal(err)
	}
	for field, want := range map[string]any{"name": "kv_local", "muster": 1.0, "peer": nil, "peer_name": "memcpy", "unit": "GB/s", "ratio": nil, "reason": "it is not installed"} {
		if got, there := rows[0][field]; !there || got != want {
			t.Errorf("%s is %v; want %v", field, got, want)
		}
	}
	if rows[1]["name"] != "kv_local/ucx_put" || rows[1]["ratio"] != 2.0 {
		t.Errorf("the other peer's row is %v", rows[1])
	}
}

func TestAFailureOfMustersFailsTheRow(t *testing.T) {
	b := &bench{outcomes: map[string][]*outcome{"kv_tcp_4k": {took("Go", true, 1), failed("plain", true), took("iperf3", false, 1)}}}
	if _, err := kvTCP4K.measure(b); err == nil {
		t.Error("the row has passed")
	}
}

func TestTheLowestRatioToAnyEngineCounts(t *testing.T) {
	outcomes := map[string][]*outcome{
		"kv_tcp_32k": {took("Go", true, 1), took("iperf3", false, 0.5), took("NIXL read", false, 3), took("Gloo", false, 4)},
		"kv_tcp_4k":  {took("Go", true, 1), failed("NIXL read", false), took("Mooncake", false, 5), took("Gloo", false, 2)},
	}
	if l := measured(t, "kv_tcp_peers", outcomes)[0]; *l.Ratio != 2 || l.PeerName != "Gloo" || l.From != "kv_tcp_4k" || !strings.Contains(l.Reason, "NIXL read") {
		t.Errorf("got %v against %s in %s, without %q", *l.Ratio, l.PeerName, l.From, l.Reason)
	}
	outcomes["kv_tcp_4k"][2] = failed("Mooncake", false)
	if l := measured(t, "kv_tcp_peers", outcomes)[0]; l.Ratio != nil || !strings.Contains(l.Reason, "Mooncake in kv_tcp_4k: it is not installed") {
		t.Errorf("Gloo alone has counted: %+v", l)
	}
}

func TestAnUnknownRowIsRefused(t *testing.T) {
	if _, err := chooseRows("call_sync,calls"); err == nil || !strings.Contains(err.Error(), `"calls"; choose among cold_start`) {
		t.Errorf("got %v", err)
	}
}

func TestATimeBelowTheLineRateFails(t *testing.T) {
	const bytes = 128 << 20
	if shaped.allows(bytes, 2.6) || !shaped.allows(bytes, 2.7) || !loopback.allows(bytes, 0.01) {
		t.Error("128 MiB need 2.68 s at 400 Mbit/s")
	}
}

func TestContendersTakeTurnsAndWarmUpsDoNotCount(t *testing.T) {
	var order string
	counting := func(name string, fresh bool, failsIn int) contender {
		return contender{name: name, fresh: fresh, open: func(t *team) sampler {
			order += strings.ToUpper(name)
			return func(round int) sample {
				order += name
				t.require(round != failsIn, "wrong bytes")
				return sample{cost: float64(round)}
			}
		}}
	}
	all := new(bench).takeTurns(trial{1, 2, []contender{counting("a", false, 0), counting("b", true, 0), counting("c", false, 2)}}, func() {})
	if want := "AaBbCc" + "Bbca" + "aBb"; order != want {
		t.Errorf("the order was %s; want %s", order, want)
	}
	if !slices.Equal(all[0].costs(), series{2, 3}) || all[0].err != nil || all[2].err == nil {
		t.Errorf("a has %v and %v, and c has %v", all[0].costs(), all[0].err, all[2].err)
	}
}

func TestTheChartHasEachRowThatHasARatio(t *testing.T) {
	path := filepath.Join(t.TempDir(), "chart.svg")
	lines := []line{{Name: "won", Floor: 1, Goal: 2, Ratio: new(12.34)}, {Name: "unmeasured", Floor: 1}}
	if err := writeChart(path, lines); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(path)
	var chart struct {
		Text []string `xml:"text"`
	}
	if err := xml.Unmarshal(data, &chart); err != nil || strings.Contains(string(data), "%!") {
		t.Fatalf("%v in %s", err, data)
	}
	if !slices.Contains(chart.Text, "won") || !slices.Contains(chart.Text, "12.3") || slices.Contains(chart.Text, "unmeasured") {
		t.Errorf("its texts are %q", chart.Text)
	}
}
