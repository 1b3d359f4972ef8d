//go:build linux

// Package party is Muster's side of the benchmark, in Go. A party is a process that takes orders as
// JSON-RPC on its standard input, so the exported methods here have the form that net/rpc needs.
// The parties in Python take the same orders.
package party

import (
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"path/filepath"
	"runtime/pprof"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
)

// None stands for no argument, or no reply.
type None struct{}

// Pipes are a party's input and output, as either end sees them.
type Pipes struct {
	io.Reader
	io.WriteCloser
}

// Serve takes orders until its input ends. If profiles names a folder, it leaves a CPU profile there.
func Serve(profiles string) error {
	if profiles != "" {
		file, err := os.Create(filepath.Join(profiles, fmt.Sprintf("party-%d.pprof", os.Getpid())))
		if err = errors.Join(err, pprof.StartCPUProfile(file)); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	server := rpc.NewServer()
	for _, part := range []any{new(Process), new(Driver), new(Weights), new(Cache), new(Syscalls), new(Reducer)} {
		if err := server.Register(part); err != nil {
			return err
		}
	}
	server.ServeCodec(jsonrpc.NewServerCodec(Pipes{os.Stdin, os.Stdout}))
	return nil
}

// Process is what every party can be asked.
type Process struct{}

// Ping answers once the process has started.
func (Process) Ping(None, *None) error { return nil }

// PeakRSS does not use getrusage, whose peak is inherited from the parent.
func (Process) PeakRSS(_ None, size *int64) (err error) {
	*size, err = memoryOf("/proc/self/status", "VmHWM")
	return err
}

// A Seat says where a party is, and how it reaches the others.
type Seat struct {
	Rank, Size int
	IP, Device string
	// Master is where the ranks meet.
	Master string
	Key    string
	// Backend is the only one that it may use. Empty leaves the choice to Muster.
	Backend string
}

func (s Seat) options() (options auto.Options) {
	if s.Backend != "" {
		options.Backends = []string{s.Backend}
	}
	return options
}

func (s Seat) open() (transport.Endpoint, error) {
	return auto.Open(transport.Config{Listen: s.IP + ":0", Name: fmt.Sprint("party", s.Rank), Key: []byte(s.Key)}, s.options())
}
