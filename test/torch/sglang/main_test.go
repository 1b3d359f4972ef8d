//go:build torch

// Package sglang_test has weights/sglang, and the groups of transport/nccl that others make, meet stand-ins
// that use real PyTorch, on the doubles of NCCL and CUDA. It runs inside ../hosts; see `make test-torch`.
package sglang_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	if os.Getenv("TORCH_TEST_HOSTS") == "" || os.Getenv("TORCH_PYTHON") == "" {
		fmt.Fprintln(os.Stderr, "the stand-ins need a network namespace, PyTorch and the doubles: run make test-torch")
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

// lastPort counts up, and every port is free, since the namespace is the suite's own.
var lastPort = 20000

func newPort() int {
	lastPort++
	return lastPort
}

// bounded ends long after any test should, and only with an error that no test wants.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(t.Context()), time.Minute, errHung) // Clean-ups use it too.
	t.Cleanup(cancel)
	return ctx
}

var errHung = errors.New("it hung")

// script runs until the test ends, and returns a function that reads its next line.
func script(t *testing.T, arguments ...string) (line func() string) {
	command := exec.Command(os.Getenv("TORCH_PYTHON"), arguments...)
	var log strings.Builder
	command.Stderr = &log
	_, err := command.StdinPipe()
	ok(t, err)
	output, err := command.StdoutPipe()
	ok(t, errors.Join(err, command.Start()))
	t.Cleanup(func() {
		_ = command.Process.Kill() // Some tests have it die.
		if _ = command.Wait(); t.Failed() {
			t.Logf("%s:\n%s", arguments[0], &log)
		}
	})
	lines := bufio.NewScanner(output)
	return func() string {
		if !lines.Scan() {
			t.Fatalf("%s has ended", arguments[0])
		}
		return lines.Text()
	}
}

func ok(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// fails wants an error of a kind, if one is given, that has these words.
func fails(t *testing.T, err, kind error, words string) {
	t.Helper()
	if err == nil || errors.Is(err, errHung) || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v; want %v with %q", err, kind, words)
	}
	t.Log(err)
}
