//go:build faults

// Package lab runs the real binaries for the suites of `make test-faults`.
package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/internal/testkit"
)

// Token is that of every cluster in the lab.
const Token = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

var bin string

// Main builds head, node and muster, and runs a suite's tests. Call it from TestMain.
func Main(m *testing.M) {
	if os.Getenv("TEST_ISOLATED") == "" {
		panic("these tests mount file systems, take fixed ports and change the network: run them by `make test-faults`")
	}
	var err error
	if bin, err = os.MkdirTemp("", "muster-bin"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(bin)
	if err := build(".", release.Own, "cmd/head", "cmd/node", "cmd/muster"); err != nil {
		panic(err)
	}
	m.Run()
}

// Link builds more of this module's programs, as the release with a stamp. Start knows them as FOLDER/NAME.
func Link(t testing.TB, folder string, stamp release.Stamp, packages ...string) {
	if err := build(folder, stamp, packages...); err != nil {
		t.Fatal(err)
	}
}

func build(folder string, stamp release.Stamp, packages ...string) error {
	oldest, newest := stamp.Protocols()
	flags := fmt.Sprintf("-X %s.Version=%s -X %[1]s.protocols=%[3]d-%d", testkit.Module+"internal/release", stamp.Version(), oldest, newest)
	return testkit.Build(Program(folder), flags, packages...)
}

// Program returns the path of one that has been built.
func Program(name string) string { return filepath.Join(bin, name) }

// A Rig is a folder, and the processes that a test runs in it. Its copies share both.
type Rig struct {
	testing.TB
	// Ctx ends when the test has run out of time.
	Ctx context.Context
	Dir string
	// wrapper goes before each command.
	wrapper []string
}

// New returns the rig of a test that runs beside the others, and has 90 seconds.
func New(t *testing.T) Rig {
	t.Parallel()
	return Within(t, 90*time.Second)
}

// Within returns a rig that fails its waits after limit. Its folder, with each process's log, is kept if the test fails.
func Within(t testing.TB, limit time.Duration) Rig {
	dir, err := os.MkdirTemp("", "faults") //nolint:usetesting // It may outlast the test.
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(func() {
		if cancel(); t.Failed() {
			t.Logf("the logs are kept in %s", dir)
		} else if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return Rig{TB: t, Ctx: ctx, Dir: dir}
}

// Under returns a rig that starts its processes through a command such as nsenter or prlimit, which must exec them.
func (r Rig) Under(wrapper ...string) Rig {
	r.wrapper = wrapper
	return r
}

var lastPort atomic.Int32

// Address returns one on loopback that is free, since the network is the suite's own. It leaves the next port to a head's HTTP.
func Address() string { return fmt.Sprint("127.0.0.1:", 7400+lastPort.Add(2)) }

// Path names a file in the rig's folder.
func (r Rig) Path(parts ...string) string { return filepath.Join(r.Dir, filepath.Join(parts...)) }

// Check ends the test at an error.
func (r Rig) Check(errs ...error) {
	r.Helper()
	if err := errors.Join(errs...); err != nil {
		r.Fatal(err)
	}
}

// Eventually waits for a condition.
func (r Rig) Eventually(what string, holds func() bool) {
	r.Helper()
	testkit.Within(r.Ctx, r.TB, what, holds)
}
