//go:build linux && cgo

package rdmabackend

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/transport"
)

// A library is loaded once, so the test runs again in a process that finds an empty file in its place.
func TestMissingLibraryIsNamed(t *testing.T) {
	const marker = "MUSTER_TEST_NO_LIBIBVERBS"
	if os.Getenv(marker) != "" {
		_, err := Open(transport.Config{}, Options{})
		wantError(t, err, errors.ErrUnsupported, "libibverbs.so.1", "install rdma-core")
		return
	}
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "libibverbs.so.1"), nil, 0o600))
	child := again(t, marker)
	child.Env = append(child.Env, "LD_LIBRARY_PATH="+dir)
	passes(t, child)
}

// again returns a command that runs this test in a new process, with the variable set.
func again(t *testing.T, variable string) *exec.Cmd {
	child := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run", "^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"=1", "GORACE=atexit_sleep_ms=0")
	return child
}

func passes(t *testing.T, child *exec.Cmd) {
	t.Helper()
	if output, err := child.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS") {
		t.Fatalf("%v\n%s", err, output)
	}
}
