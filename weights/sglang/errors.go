package sglang

import "errors"

// Errors to be matched with [errors.Is], beside those of packages weights and transport.
var (
	// ErrRefused reports an instance that answered with an error. The text has its message.
	ErrRefused = errors.New("refused")
	// ErrHalfUpdated reports a push that failed after the instances were told to receive.
	// They may hold parts of two versions.
	ErrHalfUpdated = errors.New("the model may be half updated")
)
