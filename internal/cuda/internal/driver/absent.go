//go:build !linux || !cgo

package driver

import (
	"errors"
	"fmt"
)

var errAbsent = fmt.Errorf("only a Linux build with cgo can load the CUDA driver; build with CGO_ENABLED=1: %w", errors.ErrUnsupported)

// Count reports that this build has no CUDA.
func Count() (int, error) { return 0, errAbsent }

// HasDMABuf reports that this build has no CUDA.
func HasDMABuf(int) bool { return false }

// Open reports that this build has no CUDA.
func Open(int) (Context, error) { return nil, errAbsent }
