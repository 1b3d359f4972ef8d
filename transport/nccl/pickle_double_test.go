//go:build nccl && double

package nccl

import (
	"bytes"
	"os/exec"
	"testing"
)

// repickle loads an id as vLLM would, with a stand-in for its class, and writes it again in a protocol.
const repickle = `
import ctypes, pickle, sys, types

name = "vllm.distributed.device_communicators.pynccl_wrapper"
sys.modules["vllm"] = sys.modules[name] = module = types.ModuleType(name)
module.ncclUniqueId = type("ncclUniqueId", (ctypes.Structure,), {"_fields_": [("internal", ctypes.c_byte * 128)], "__module__": name})
loaded = pickle.load(sys.stdin.buffer)
assert isinstance(loaded, module.ncclUniqueId)
pickle.dump(loaded, sys.stdout.buffer, int(sys.argv[1]))
`

func TestPicklesAgreeWithPython(t *testing.T) {
	for _, protocol := range []string{"3", "4", "5"} {
		python := exec.CommandContext(t.Context(), "python3", "-c", repickle, protocol)
		python.Stdin, python.Stderr = bytes.NewReader(pickleID(trickyID())), t.Output()
		pickle, err := python.Output()
		if err != nil {
			t.Fatal(err)
		}
		if id, err := pickledID(pickle); err != nil || id != trickyID() {
			t.Errorf("protocol %s: got %q, %v from %q", protocol, id, err, pickle)
		}
	}
}
