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
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
	"github.com/muster/muster/transport/cuda"
	"github.com/muster/muster/transport/cuda/cudatest"
)

func main() {
	limit := flag.Duration("limit", 290*time.Second, "time for all checks; one may take half of it")
	source := flag.String("source", "", "for this program's own use: serve a cache over a back end")
	flag.Parse()
	if *source != "" {
		if err := serveSource(*source); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	r := newReport(os.Stdout)
	survey(ctx, r, *limit)
	stop()
	if !r.conclude() {
		os.Exit(1)
	}
}

// A machine is what the checks run on.
type machine struct {
	*report
	// program is this one, in the folder with the others.
	program string
	gpu     *cuda.Device
	// noRDMA says why rdma cannot be checked here, if it cannot.
	noRDMA error
	// patience is how long one check may take.
	patience time.Duration
}

func survey(ctx context.Context, r *report, limit time.Duration) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the checks' %v are used up; raise -limit", limit))
	defer cancel()
	m := &machine{report: r, patience: limit / 2}
	if err := m.identify(); err != nil {
		r.add(failed, "the GPU", err.Error())
		return
	}

	r.heading("Rates, in 10⁹ bytes a second")
	m.copyRates(ctx)
	for _, backend := range []string{"tcp", "shm", "rdma"} {
		name := "KV cache, GPU to GPU over " + backend
		if backend == "rdma" && m.noRDMA != nil {
			r.add(notRun, name, "no RDMA")
			continue
		}
		m.run(ctx, name, func(ctx context.Context) (string, error) { return m.transferRate(ctx, backend) })
	}

	r.heading("Suites")
	m.suites(ctx)
	m.run(ctx, "the demo's job on a head and three nodes", func(ctx context.Context) (string, error) {
		_, err := execute(ctx, m.path("bin", "demo"), "-bin", m.path("bin"))
		return "with simulated GPUs, in host memory", err
	})
	r.add(notRun, "torch and NCCL", "no check uses them yet")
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
