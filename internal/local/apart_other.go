//go:build !linux

package local

import "syscall"

// Nodes run only on Linux, so no cluster gets far enough to be orphaned.
func apart(syscall.Signal) *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
