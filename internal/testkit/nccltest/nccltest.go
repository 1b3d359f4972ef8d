// Package nccltest helps to test code that uses NCCL on a machine with one GPU, or on Muster's test doubles.
//
// NCCL takes one rank for each GPU of a machine. So each rank is a process that
// claims to be on a machine of its own, and the ranks talk over loopback.
// That tests what they compute, and says nothing about speed.
package nccltest

import (
	"fmt"
	"os"
	"strings"
)

// Env returns the variables to add to the environment of a rank's process, which then uses GPU 0.
// The ranks of a group need different numbers. The process that runs the test may be one more
// rank, if it calls [Setenv] first.
func Env(rank int) []string {
	return append([]string{fmt.Sprint("NCCL_HOSTID=nccltest-", rank)}, loopback...)
}

// A network plugin, as clouds and NVIDIA's images have, need not heed NCCL_IB_DISABLE.
var loopback = []string{"NCCL_SOCKET_IFNAME=lo", "NCCL_IB_DISABLE=1", "NCCL_NET=Socket"}

// Setenv keeps this process's NCCL on loopback. Call it in TestMain, since NCCL reads its variables once.
func Setenv() {
	for _, variable := range loopback {
		name, value, _ := strings.Cut(variable, "=")
		os.Setenv(name, value)
	}
}
