//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/release"
)

// busySeconds is how long all CPUs have worked so far. It counts every process and the kernel's
// own networking alike, in hundredths of a second.
func busySeconds() float64 {
	text, _ := os.ReadFile("/proc/stat") // The namespace has mounted it.
	var user, nice, system, idle, waiting, irq, softIRQ float64
	_, _ = fmt.Sscanf(string(text), "cpu %f %f %f %f %f %f %f", &user, &nice, &system, &idle, &waiting, &irq, &softIRQ)
	return (user + nice + system + irq + softIRQ) / 100
}

// rest waits until the machine is quiet, if that comes in time.
func (b *bench) rest(longest time.Duration) {
	const glance = 100 * time.Millisecond
	for start := time.Now(); !b.tiny && time.Since(start) < longest; {
		before := busySeconds()
		if time.Sleep(glance); busySeconds()-before < 0.15*glance.Seconds()*float64(runtime.NumCPU()) {
			return
		}
	}
}

const listVersions = `
import importlib.metadata as m, platform
found = {d.name: d.version for d in m.distributions()}
names = {"Ray": "ray", "torch": "torch", "NIXL": "nixl-cu12", "Mooncake": "mooncake-transfer-engine-non-cuda"}
print("Python", platform.python_version(), *(f"{title} {found.get(name, 'missing')}" for title, name in names.items()), sep="\n")`

// introduce prints what the figures are from.
func (b *bench) introduce(out io.Writer) {
	if b.tiny {
		fmt.Fprintln(out, "Muster alone, at a tiny size. The figures mean nothing.")
		return
	}
	var system unix.Utsname
	var memory unix.Sysinfo_t
	var disk unix.Statfs_t
	_, _, _ = unix.Uname(&system), unix.Sysinfo(&memory), unix.Statfs(os.TempDir(), &disk) // What fails is left blank.
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	_, model, _ := strings.Cut(string(regexp.MustCompile(`model name.*`).Find(cpus)), ": ")
	fmt.Fprintf(out, "%d cores of %s, %d GiB, Linux %s. GPUs are simulated, and all bytes are in host memory.\n",
		runtime.NumCPU(), model, uint64(memory.Totalram)>>30, unix.ByteSliceToString(system.Release[:])) //nolint:unconvert // It is narrower on some machines.
	if disk.Type == unix.TMPFS_MAGIC {
		fmt.Fprintf(out, "%s is in memory, so the ledger's syncs cost nothing. Set TMPDIR to a short path on a disk.\n", os.TempDir())
	}
	ask := func(args ...string) string {
		t := b.newTeam()
		defer func() { _ = t.stop() }() // Its rows will say why it is missing.
		return strings.TrimSpace(string(t.output(args...)))
	}
	number := regexp.MustCompile(`\d+(\.\d+)+`)
	fmt.Fprintf(out, "Muster %s, %s, %s, UCX %s, iperf3 %s\n\n", release.Version, runtime.Version(),
		strings.NewReplacer("Python\n", "Python ", "\n", ", ").Replace(ask(b.python, "-c", listVersions)),
		number.FindString(ask("ucx_info", "-v")), number.FindString(ask("iperf3", "--version")))
	printHeader(out)
}
