package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/machine/exam"
	"github.com/muster/muster/internal/timing"
)

const (
	perftestProgram = "ib_read_bw"
	// Without bindOption the server listens on every interface. The --source_ip of
	// older releases is no substitute: a raw Ethernet option of that name hides it.
	bindOption = "--bind_source_ip"
	loopback   = "127.0.0.1"
	// perftestPatience bounds one run, so that a peer that hangs leaves Muster's side its time.
	perftestPatience = 30 * time.Second
)

// A perftest is a run of ib_read_bw from a port to itself, of so many reads of pieceSize.
type perftest struct {
	program string
	port    exam.Port
	reads   int64
}

// try says why it cannot run here, if it cannot.
func (p perftest) try(ctx context.Context) error {
	if _, err := exec.LookPath(p.program); err != nil {
		return fmt.Errorf("%w; install perftest 23.07 or later", err)
	}
	// It exits with 1 after printing its help.
	help, _ := command(ctx, p.program, "--help").CombinedOutput()
	if !strings.Contains(string(help), bindOption) {
		return fmt.Errorf("its help shows no %s, so it would listen on every interface; install perftest 23.07 or later", bindOption)
	}
	_, err := p.sample(ctx, 0)
	return err
}

func (p perftest) arguments(tcpPort int) []string {
	device, number, _ := strings.Cut(p.port.Name, ":")
	args := []string{
		bindOption, loopback, "--port", strconv.Itoa(tcpPort), "--ib-dev", device, "--ib-port", cmp.Or(number, "1"),
		"--size", strconv.Itoa(pieceSize), "--qp", strconv.Itoa(queuePairs), "--iters", fmt.Sprint(p.reads / queuePairs),
		"--CPU-freq", "--noPeak",
	}
	if p.port.Ethernet {
		args = append(args, "--gid-index", strconv.Itoa(p.port.GID))
	}
	return args
}

// sample starts a server and a client, and returns the rate by the client's own clock.
func (p perftest) sample(ctx context.Context, _ int) (float64, error) {
	free, err := net.Listen("tcp4", loopback+":0")
	if err != nil {
		return 0, err
	}
	tcpPort := free.Addr().(*net.TCPAddr).Port
	free.Close()

	ctx, cancel := context.WithTimeoutCause(ctx, perftestPatience, fmt.Errorf("it did not end within %v", perftestPatience))
	defer cancel()
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error {
		_, err := execute(ctx, p.program, p.arguments(tcpPort)...)
		return err
	})
	var printed string
	both.Go(func() (err error) {
		if err = awaitListener(ctx, tcpPort); err == nil {
			printed, err = execute(ctx, p.program, append(p.arguments(tcpPort), loopback)...)
		}
		return err
	})
	if err := both.Wait(); err != nil {
		return 0, fmt.Errorf("%s: %w", p.program, err)
	}
	return p.parse(printed)
}

// awaitListener asks the kernel, since the server would take a trial connection for its one client.
func awaitListener(ctx context.Context, tcpPort int) error {
	const listening = "0A"
	entry := fmt.Sprintf(" %08X:%04X 00000000:0000 %s ", binary.NativeEndian.Uint32(net.ParseIP(loopback).To4()), tcpPort, listening)
	for {
		table, err := os.ReadFile("/proc/net/tcp")
		if err != nil || strings.Contains(string(table), entry) {
			return err
		}
		if !timing.Pause(ctx, 10*time.Millisecond) {
			return fmt.Errorf("wait for its server to listen on %s: %w", loopback, context.Cause(ctx))
		}
	}
}

// Releases that write MB mean 2²⁰ bytes too. Warnings may come between the heading and the figures.
var perftestResult = regexp.MustCompile(`(?ms)^ #bytes +#iterations +BW peak\S+ +BW average\[Mi?B/sec\].*?^ (\d+) +(\d+) +\S+ +(\d+\.\d+)\s`)

// parse returns the average rate in GB/s, if the report is of the work that was asked for.
func (p perftest) parse(printed string) (float64, error) {
	match := perftestResult.FindStringSubmatch(printed)
	if match == nil {
		return 0, fmt.Errorf("%s printed no rate in MiB a second:\n%s", p.program, tail(printed))
	}
	if match[1] != strconv.Itoa(pieceSize) || match[2] != fmt.Sprint(p.reads) {
		return 0, fmt.Errorf("%s made %s reads of %s bytes, in place of %d of %d", p.program, match[2], match[1], p.reads, pieceSize)
	}
	rate, err := strconv.ParseFloat(match[3], 64)
	if err == nil && rate == 0 {
		err = errors.New(p.program + " gives a rate of 0, as when it cannot tell the CPU's frequency")
	}
	return rate * (1 << 20) / 1e9, err
}
