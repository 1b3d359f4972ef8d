//go:build !linux || !cgo

package driver

import "fmt"

func installed() ([]card, error) {
	return nil, fmt.Errorf("%w: only a Linux build with cgo can load one", ErrNoDriver)
}
