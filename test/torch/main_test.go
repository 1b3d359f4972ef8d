//go:build torch

// Package torch tests the store and `muster run` against real PyTorch. It runs inside ./hosts; see `make test-torch`.
package torch

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// python has the torch under test.
var python = os.Getenv("TORCH_PYTHON")

func TestMain(m *testing.M) {
	if os.Getenv("TORCH_TEST_HOSTS") == "" || python == "" {
		fmt.Fprintln(os.Stderr, "these tests need network namespaces and PyTorch: run make test-torch")
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// start runs a command until the test ends, and shows its output if that fails.
func start(t *testing.T, command *exec.Cmd) {
	var output strings.Builder
	command.Stdout, command.Stderr = &output, &output
	check(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill() // It may have ended.
		if _ = command.Wait(); t.Failed() {
			t.Logf("%v:\n%s", command.Args, &output)
		}
	})
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// find returns the last group of a pattern that the output must have.
func find(t *testing.T, output, pattern string) string {
	t.Helper()
	match := regexp.MustCompile("(?m)" + pattern).FindStringSubmatch(output)
	if match == nil {
		t.Fatalf("no %s in:\n%s", pattern, output)
	}
	return match[len(match)-1]
}
