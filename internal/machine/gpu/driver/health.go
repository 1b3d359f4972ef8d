//go:build linux && cgo

package driver

import (
	"encoding/binary"
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// remedies words the recovery actions that need the GPU idle. The others pass, or concern the fabric.
var remedies = map[nvml.DeviceGpuRecoveryAction]string{
	nvml.GPU_RECOVERY_ACTION_GPU_RESET:       "a reset of the GPU",
	nvml.GPU_RECOVERY_ACTION_DRAIN_AND_RESET: "a reset of the GPU",
	nvml.GPU_RECOVERY_ACTION_BUS_RESET:       "a reset of the GPU's bus",
	nvml.GPU_RECOVERY_ACTION_NODE_REBOOT:     "a reboot",
	nvml.GPU_RECOVERY_ACTION_SYSTEM_REBOOT:   "a reboot",
}

// examine returns why a GPU is unfit for work, or "". A query that merely fails
// proves nothing, and must not cost a running job its GPU.
func examine(handle nvml.Device) string {
	// Not every GPU has ECC or MIG, so a third query is there to find it lost.
	_, memory := handle.GetMemoryInfo()
	uncorrected, ecc := handle.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)
	mode, _, mig := handle.GetMigMode()
	answered := func(ret nvml.Return) bool { return memory == ret || ecc == ret || mig == ret }
	switch {
	case answered(nvml.ERROR_GPU_IS_LOST):
		return "the GPU is lost: it has fallen off the bus, or cannot be reached"
	case answered(nvml.ERROR_RESET_REQUIRED):
		return "the driver asks for a reset of the GPU"
	case ecc == nvml.SUCCESS && uncorrected > 0:
		return fmt.Sprintf("uncorrectable ECC errors: %d since the driver was loaded", uncorrected)
	case mig == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE:
		return "it is in MIG mode; to use it whole, turn that off with nvidia-smi -mig 0"
	}
	fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	if handle.GetFieldValues(fields) == nvml.SUCCESS && nvml.Return(fields[0].NvmlReturn) == nvml.SUCCESS {
		if remedy := remedies[nvml.DeviceGpuRecoveryAction(binary.NativeEndian.Uint32(fields[0].Value[:]))]; remedy != "" {
			return "the driver asks for " + remedy
		}
	}
	return ""
}

// verdict returns why an event makes its GPU unfit for work, or "".
func verdict(event nvml.EventData) string {
	switch {
	case event.EventType == nvml.EventTypeDoubleBitEccError:
		return "an uncorrectable ECC error"
	case event.EventType == nvml.EventTypeXidCriticalError && fatalXids[event.EventData] != "":
		return fmt.Sprintf("Xid %d: %s", event.EventData, fatalXids[event.EventData])
	}
	return ""
}
