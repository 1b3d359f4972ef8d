package main

import "syscall"

// tiedToParent keeps Ctrl-C for the demo, which stops its processes in order, and has them stop even if it is killed.
func tiedToParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
