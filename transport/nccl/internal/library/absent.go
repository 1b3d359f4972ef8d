//go:build !linux || !cgo

package library

import (
	"errors"
	"fmt"

	"github.com/muster/muster/transport"
)

// Load reports that this build has no NCCL.
func Load(string) (Library, error) {
	return nil, fmt.Errorf("only a Linux build with cgo can load NCCL; build with CGO_ENABLED=1: %w", errors.ErrUnsupported)
}

// Reduces reports that this build reduces nothing.
func Reduces(transport.DType) bool { return false }
