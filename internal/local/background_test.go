package local

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func TestClusterOfANewerReleaseIsLeftAlone(t *testing.T) {
	const newer = `{"nodes": "of another shape", "format": 2}`
	b := &Background{Folder: t.TempDir()}
	path := filepath.Join(b.Folder, recordFile)
	if err := os.WriteFile(path, []byte(newer), 0o600); err != nil {
		t.Fatal(err)
	}
	_, _, up := b.Up(t.Context(), Record{}, true)
	_, down := b.Down(t.Context())
	for _, err := range []error{up, down} {
		if err == nil || !strings.Contains(err.Error(), "a newer Muster wrote it (format 2") {
			t.Errorf("error = %v", err)
		}
	}
	if left, err := os.ReadFile(path); string(left) != newer {
		t.Errorf("the record is now %q, %v", left, err)
	}
}

// Every later release must read these bytes.
func TestRecordOfFormat1IsRead(t *testing.T) {
	const stored = `{"format":1,"listen":"127.0.0.1:0","http":"off","address":"127.0.0.1:7400","token_file":"/token","nodes":[` +
		`{"name":"a","cpus":2,"memory":"1GiB","simulated_gpus":4,"simulated_machine":"pcie","resources":{"r":1},"labels":{"l":"v"},"env":{"E":"e"}}]}`
	b := &Background{Folder: t.TempDir()}
	if err := os.WriteFile(filepath.Join(b.Folder, recordFile), []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	record, known, err := b.load()
	want := Record{Address: "127.0.0.1:7400", TokenFile: "/token", Plan: Plan{Listen: "127.0.0.1:0", HTTP: "off", Nodes: []Node{{
		Name: "a", CPUs: new(2.0), Memory: "1GiB", SimulatedGPUs: new(4), SimulatedMachine: "pcie",
		Resources: map[string]float64{"r": 1}, Labels: map[string]string{"l": "v"}, Env: map[string]string{"E": "e"},
	}}}}
	if !known || !reflect.DeepEqual(record, want) {
		t.Errorf("it reads as %+v, %v", record, err)
	}
}
