// Command check is what the script of the gpu-check folder starts. It runs the
// checks that need a GPU, and prints a report. See ../README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
)

func main() {
	// A real GPU starts NCCL dozens of times. The default leaves time to unpack and report within 10 minutes.
	limit := flag.Duration("limit", 9*time.Minute, "time for all checks; one may take half of it")
	m := &machine{report: newReport(os.Stdout), ncclTests: regexp.MustCompile("")}
	flag.StringVar(&m.interpreter, "python", "python3", "the Python in which to look for torch and NCCL")
	flag.TextVar(m.ncclTests, "nccl-tests", m.ncclTests, "run only those tests of the nccl suites that match this `regexp`")
	flag.BoolVar(&m.ratesOnly, "rates-only", false, "measure the rates, and run nothing else")
	role := flag.String("serve", "", "for this program's own use: be the other process of a check")
	flag.Parse()
	if *role != "" {
		if err := serve(*role); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	m.survey(ctx, *limit)
	stop()
	if !m.conclude() {
		os.Exit(1)
	}
}

// A machine is what the checks run on.
type machine struct {
	*report
	// program is this one, in the folder with the others.
	program string
	gpu     *cuda.Device
	// noRDMA and noNCCL say why those cannot be checked here, if they cannot.
	noRDMA, noNCCL error
	ncclTests      *regexp.Regexp
	ratesOnly      bool
	interpreter    string
	python         python
	// patience is how long one check may take.
	patience time.Duration
}

func (m *machine) survey(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the checks' %v are used up; raise -limit", limit))
	defer cancel()
	m.patience = limit / 2
	if err := m.identify(); err != nil {
		m.add(failed, "the GPU", err.Error())
		return
	}
	m.findNCCL(ctx)
	if m.ratesOnly {
		m.rates(ctx)
		return
	}

	m.heading("This machine")
	m.run(ctx, "muster doctor", m.doctor)

	m.rates(ctx)

	m.heading("Suites")
	m.torchGroups(ctx)
	m.torchTensors(ctx)
	m.suites(ctx)
	m.run(ctx, "the demo's job on a head and three nodes", m.demo)
}

func (m *machine) identify() (err error) {
	if m.program, err = os.Executable(); err != nil {
		return err
	}
	if version, err := os.ReadFile(m.path("VERSION")); err == nil {
		m.fact("Muster", "%s", strings.TrimSpace(string(version)))
	}
	if m.gpu, err = cuda.Open(0); err != nil {
		return err
	}
	m.doubles = cudatest.IsDouble(m.gpu)
	count, _ := cuda.Count()
	major, minor := m.gpu.ComputeCapability()
	m.fact("GPU", "%s, compute capability %d.%d, %s at %s (the first of %d)", m.gpu.Name(), major, minor, m.gpu.UUID(), m.gpu.BusID(), count)
	m.fact("Driver", "%s", m.driverVersion())

	endpoint, err := auto.Open(transport.Config{Key: newKey()}, auto.Options{Backends: []string{"rdma"}})
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		m.noRDMA = err
		m.fact("RDMA", "none: %v", err)
	case err != nil:
		m.fact("RDMA", "broken: %v", err) // Its checks run, and fail.
	default:
		m.fact("RDMA", "has an active port")
		return endpoint.Close()
	}
	return nil
}

func (m *machine) driverVersion() string {
	if m.doubles {
		return "TEST DOUBLES of libcuda and NVML"
	}
	text, err := os.ReadFile("/proc/driver/nvidia/version")
	if err != nil {
		return "unknown: " + err.Error()
	}
	first, _, _ := strings.Cut(string(text), "\n")
	return first
}

func (m *machine) path(names ...string) string {
	return filepath.Join(filepath.Dir(m.program), filepath.Join(names...))
}

// run makes one check, which returns what to print beside its name if it passes.
func (m *machine) run(ctx context.Context, name string, check func(context.Context) (string, error)) {
	ctx, cancel := context.WithTimeoutCause(ctx, m.patience, fmt.Errorf("it did not end within %v", m.patience))
	defer cancel()
	detail, err := "", context.Cause(ctx)
	if err == nil {
		detail, err = check(ctx)
	}
	m.judge(name, detail, err)
}
