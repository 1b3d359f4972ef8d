package weights

import "errors"

// Errors to be matched with [errors.Is], beside those of package transport.
var (
	// ErrCheckpoint reports a checkpoint that is missing, damaged or not safetensors.
	ErrCheckpoint = errors.New("bad checkpoint")
	// ErrRetired reports an offer whose publisher no longer serves it.
	ErrRetired = errors.New("version retired")
	// ErrChecksum reports bytes that differ from those that were published.
	ErrChecksum = errors.New("checksum mismatch")
	// ErrMismatch reports a version whose tensors differ in name, dtype or shape from the receiver's.
	ErrMismatch = errors.New("tensors do not match")
	// ErrNotStaged reports a commit of a version that is not staged whole.
	ErrNotStaged = errors.New("not staged")
)
