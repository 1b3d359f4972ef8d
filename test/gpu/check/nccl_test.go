package main

import (
	"io"
	"testing"
	"time"

	"github.com/muster/muster/transport/nccl"
)

func TestALibraryThatIsNamedMustLoad(t *testing.T) {
	t.Setenv(nccl.LibraryVariable, "/missing/libnccl.so.2")
	m := &machine{report: newReport(io.Discard), interpreter: "/missing/python", patience: time.Minute}
	if m.findNCCL(t.Context()); m.noNCCL == nil || m.counts[failed] != 1 {
		t.Errorf("got the error %v, and the verdicts %v; want a failure", m.noNCCL, m.counts)
	}
}
