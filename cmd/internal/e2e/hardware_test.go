package e2e

import (
	"strings"
	"syscall"
	"testing"
)

func TestSimulatedMachineWithOtherAcceleratorsAndAFault(t *testing.T) {
	m := newMachine(t)
	m.env = append(m.env, "MUSTER_TOKEN="+strings.Repeat("7", 64))
	m.env = append(m.env, "MUSTER_ADDRESS="+m.start("head --data-dir head --listen 127.0.0.1:0").address())
	a := m.with("NODE_RANK=3").with("ASCEND_RT_VISIBLE_DEVICES=6,7").start("node --name a --data-dir a --simulate-machine nvlink-pairs --resource npu=2")
	a.Prints("joined the cluster")
	m.shows("muster nodes", "NPU=2/2 3 NV12/NODE/SYS, 2 NICs muster/gpu-model=Simulated-GPU")

	const show = `echo "rank=$NODE_RANK gpus=$CUDA_VISIBLE_DEVICES npus=$ASCEND_RT_VISIBLE_DEVICES nics=$MUSTER_NICS."`
	m.start("muster run --workers 2 --resource npu=1 -- sh -c", show).exits(0, `\[1\] rank= gpus= npus=6,7 nics=\.`)
	pair := m.start("muster run --gpus 2 -- sh -c", show+"; [ $MUSTER_GENERATION = 2 ] || sleep 600")
	pair.Prints(`gpus=0,1 npus= nics=mlx5_0\.`)
	a.signal(syscall.SIGUSR1)
	pair.exits(0, "gpus=(2,3|4,5|6,7) ")
	m.shows("muster nodes", "GPU 0: simulated fault")

	m.start("node --data-dir x --simulate-machine nvlink").exits(2, `did you mean "nvlink-pairs"`)
	m.start("node --data-dir x --simulate-machine pcie --simulate-gpus 2").exits(2, "leave that flag out")
}
