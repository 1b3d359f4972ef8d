package e2e

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

func (m *machine) model() string {
	path := filepath.Join(m.dir, "my model.safetensors")
	err := weights.WriteCheckpoint(m.t.Context(), path, []weights.Tensor{
		{Name: "b", DType: transport.U8, Shape: []int64{6}, Host: []byte("second")},
		{Name: "empty", DType: transport.BF16, Shape: []int64{0, 4}},
		{Name: "a", DType: transport.F32, Host: []byte("1st ")},
	})
	if err != nil {
		m.t.Fatal(err)
	}
	return path
}

func (m *machine) isTidy() {
	m.t.Helper()
	if folders, _ := filepath.Glob(filepath.Join(m.dir, "muster*")); len(folders)+len(m.survivors()) > 0 {
		m.t.Errorf("left behind: %q and %q", folders, m.survivors())
	}
}

func TestDemo(t *testing.T) {
	m := newMachine(t).with("CUDA_VISIBLE_DEVICES=")
	out := m.start("demo -bin", bin, "-model", filepath.Base(m.model())).
		exits(0, `bundle 2: node c, GPU 0 \(simulated\)`, `weights to decode.* over shm.*GB/s`, `KV cache to decode.* over shm.*GB/s`, "released the group").Output()
	if n := strings.Count(out, fmt.Sprintf("weights sha256=%x\n", sha256.Sum256([]byte("1st second")))); n != 3 {
		t.Errorf("%d receivers printed the right digest", n)
	}
	m.isTidy()
}

// demoOf starts the demo with a script in place of its job, which ends only when and how the test wants.
func (m *machine) demoOf(script string) *process {
	dir := m.t.TempDir()
	err := errors.Join(
		os.Symlink(filepath.Join(bin, "head"), filepath.Join(dir, "head")),
		os.Symlink(filepath.Join(bin, "node"), filepath.Join(dir, "node")),
		os.WriteFile(filepath.Join(dir, "disaggregated"), []byte("#!/bin/sh\nsetsid sleep 600 &\n"+script), 0o600),
	)
	if err != nil {
		m.t.Fatal(err)
	}
	return m.start("demo -bin", dir, "-model", m.model())
}

func TestDemoLeavesNothingBehindWhenItIsCutShort(t *testing.T) {
	m := newMachine(t)
	m.demoOf("exit 3").exits(1, "failed.*exit code 3")
	m.isTidy()

	demo := m.demoOf("echo running; wait")
	demo.Prints("running")
	demo.signal(syscall.SIGINT).exits(1, "interrupt")
	m.isTidy()

	truncated := m.model()
	if err := os.Truncate(truncated, 20); err != nil {
		t.Fatal(err)
	}
	m.start("demo -bin", bin, "-model", truncated).exits(2, "my model.safetensors")
	m.isTidy()

	demo = m.demoOf("echo running; wait")
	demo.Prints("running")
	demo.signal(syscall.SIGKILL)
	m.eventually("the end of a killed demo's processes", func() bool { return len(m.survivors()) == 0 })
}

func TestWorkersTakeTheirBackendsFromTheNode(t *testing.T) {
	m := newMachine(t)
	m.with("MUSTER_BACKENDS=tcp", "CUDA_VISIBLE_DEVICES=").start("demo -bin", bin, "-model", m.model()).exits(0, `weights to decode.* over tcp`, `KV cache to decode.* over tcp`)
}
