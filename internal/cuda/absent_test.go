package cuda_test

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
)

// The driver reads CUDA_VISIBLE_DEVICES once, so a new process has no GPU on any machine.
func TestWithoutAGPUTheErrorSaysWhatToDo(t *testing.T) {
	if os.Getenv("CUDA_VISIBLE_DEVICES") != "-1" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
		child.Env = append(os.Environ(), "CUDA_VISIBLE_DEVICES=-1")
		if output, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	_, counting := cuda.Count()
	_, opening := cuda.Open(0)
	_, marking := cuda.Mark(transport.After{Stream: cuda.LegacyStream})
	for _, err := range []error{counting, opening, marking} {
		if !errors.Is(err, errors.ErrUnsupported) || !strings.ContainsAny(err.Error(), ";(") {
			t.Errorf("got %v, want ErrUnsupported with a cure", err)
		}
	}
}

func TestNoWorkNeedsNoGPU(t *testing.T) {
	e, err := cuda.Mark(transport.After{GPU: 99})
	if e != nil || err != nil {
		t.Fatalf("got %v, %v", e, err)
	}
	defer e.Close()
	if err := e.Wait(t.Context()); err != nil || !e.After().IsZero() {
		t.Errorf("got %v and %+v", err, e.After())
	}
}

func TestAHandleOfAnotherLengthIsRefused(t *testing.T) {
	var h cuda.Handle
	whole, _ := h.MarshalBinary()
	for _, data := range [][]byte{nil, whole[1:], append(whole, 0)} {
		if h.UnmarshalBinary(data) == nil {
			t.Errorf("%d bytes were accepted", len(data))
		}
	}
}
