package main

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/muster/muster/internal/testkit/nccltest"
	"github.com/muster/muster/transport/nccl"
)

//go:embed torch_rank.py
var torchRank string

// A python is what torch_rank.py has found in the machine's Python.
type python struct {
	// Wheel is the libnccl of NVIDIA's package, if that is installed.
	Wheel string
	// Torch is torch's version, and Library the libnccl that it has loaded. Without them, Unfit says why.
	Torch, Library, Unfit string
	// Usable is torch's version if it has a GPU, in a Python that Muster's package supports.
	Usable string
}

func (m *machine) describePython(ctx context.Context) (p python) {
	ctx, cancel := context.WithTimeout(ctx, m.patience)
	defer cancel()
	printed, err := command(ctx, m.interpreter, "-c", torchRank, "describe").Output()
	if err == nil {
		lines := strings.Split(strings.TrimSpace(string(printed)), "\n")
		err = json.Unmarshal([]byte(lines[len(lines)-1]), &p)
	}
	if err != nil {
		p.Unfit = fmt.Sprintf("run %s: %v", m.interpreter, err)
	}
	return p
}

// findNCCL picks the library of the suites: the one that the user names, or else torch's, the system's or a wheel's.
func (m *machine) findNCCL(ctx context.Context) {
	nccltest.Setenv()
	m.python = m.describePython(ctx)
	paths := []string{cmp.Or(m.python.Library, "libnccl.so.2"), m.python.Wheel}
	named := os.Getenv(nccl.LibraryVariable)
	if named != "" {
		paths = []string{named}
	}
	for _, path := range paths {
		if path == "" {
			continue
		}
		version, err := nccl.Version(nccl.Options{Library: path})
		if m.noNCCL = errors.Join(m.noNCCL, err); err == nil {
			m.noNCCL = os.Setenv(nccl.LibraryVariable, path)
			m.fact("NCCL", "%s, from %s", version, path)
			return
		}
	}
	m.fact("NCCL", "none: %v", m.noNCCL)
	if named != "" {
		m.add(failed, "$"+nccl.LibraryVariable, "it names no NCCL that loads")
	}
}
