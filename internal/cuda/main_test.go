//go:build gpu

package cuda_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/muster/muster/transport"
)

func TestMain(m *testing.M) {
	os.Setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32") // See cudatest.Hold.
	goleak.VerifyTestMain(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// refused wants an error that has a text, and that matches target unless that is nil.
func refused(t *testing.T, err, target error, text string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %q and a match for %v", err, text, target)
	}
}

func same(t *testing.T, got, want []byte) {
	t.Helper()
	if bytes.Equal(got, want) {
		return
	}
	i := 0
	for i < min(len(got), len(want)) && got[i] == want[i] {
		i++
	}
	t.Fatalf("got %d bytes, want %d; they differ from byte %d on", len(got), len(want), i)
}

func noise(seed byte, size int64) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func part(m transport.DeviceMemory, offset, size int64) transport.DeviceMemory {
	m.Pointer, m.Size = m.Pointer+uintptr(offset), size
	return m
}

// ended is a context with which Wait looks once, and says whether the work is done.
func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
