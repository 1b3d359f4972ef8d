//go:build !linux

package memfile

import (
	"errors"
	"fmt"
)

var errNotLinux = fmt.Errorf("%w: shared memory needs Linux", errors.ErrUnsupported)

// A Mapping is all of a file, in this process's memory.
type Mapping struct{ Bytes []byte }

// A File is memory that this process has made.
type File struct{ Mapping }

// Create fails.
func Create(int64) (*File, error) { return nil, errNotLinux }

// Discard does nothing.
func (*File) Discard() {}

// Find finds nothing.
func Find([]byte) (Place, bool) { return Place{}, false }

// Attach fails.
func Attach(int, Place, bool) (Mapping, error) { return Mapping{}, errNotLinux }

// Close does nothing.
func (Mapping) Close() {}
