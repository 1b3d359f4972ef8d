//go:build nccl

package weights_test

import (
	"testing"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl"
)

func overNCCL(p *process, host transport.Group) transport.Group {
	return must(nccl.New(p.Context(), host, nccl.Options{}))
}

func TestNCCLReshardsAcrossProcesses(t *testing.T) { reshardInAGroup(t, gpuOverSHM, overNCCL, "nccl") }

func TestARelayOnNCCLIsKilled(t *testing.T) { killARelayInAGroup(t, gpuOverSHM, overNCCL) }
