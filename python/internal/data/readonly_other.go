//go:build !linux

package data

// readOnly has no way to tell here.
func readOnly([]byte) bool { return false }
