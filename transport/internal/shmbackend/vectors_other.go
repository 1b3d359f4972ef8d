//go:build !linux

package shmbackend

import "errors"

// vectors is never used, since New fails.
type vectors struct{}

func (*vectors) add([]byte, uintptr) bool { return true }

func (*vectors) read(int) error { return errors.ErrUnsupported }
