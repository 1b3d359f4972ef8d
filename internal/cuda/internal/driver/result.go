//go:build linux && cgo

package driver

// #include "calls.h"
import "C"

import (
	"errors"
	"fmt"
)

// A result is a CUresult other than success.
type result C.mu_result

var cures = map[result]string{
	C.MU_CUDA_ERROR_OUT_OF_MEMORY:                  "free some memory; nvidia-smi lists who holds the GPU's",
	C.MU_CUDA_ERROR_STUB_LIBRARY:                   "take the toolkit's stubs folder out of LD_LIBRARY_PATH",
	C.MU_CUDA_ERROR_DEVICE_UNAVAILABLE:             "see in nvidia-smi whether the compute mode keeps this process out",
	C.MU_CUDA_ERROR_NO_DEVICE:                      "check CUDA_VISIBLE_DEVICES, and that this container was given a GPU",
	C.MU_CUDA_ERROR_PEER_ACCESS_UNSUPPORTED:        "these two GPUs cannot reach each other's memory; see nvidia-smi topo -p2p r",
	C.MU_CUDA_ERROR_INVALID_HANDLE:                 "the handle has been destroyed, or is of another GPU or context",
	C.MU_CUDA_ERROR_ILLEGAL_ADDRESS:                "earlier work in this process broke the GPU's context; restart the process",
	C.MU_CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED: "part of the memory is pinned already",
	C.MU_CUDA_ERROR_SYSTEM_NOT_READY:               "start nvidia-fabricmanager",
	C.MU_CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:         "libcuda and the kernel module differ in version; reboot, or reload the module",
}

func check(r C.mu_result) error {
	if r == C.MU_CUDA_SUCCESS {
		return nil
	}
	return result(r)
}

func (r result) Error() string {
	text := C.GoString(C.mu_error_name(C.mu_result(r)))
	if text == "" {
		text = fmt.Sprint("CUDA error ", uint(r))
	}
	if cure := cures[r]; cure != "" {
		text += " (" + cure + ")"
	}
	return text
}

func (r result) Is(target error) bool {
	return target == errors.ErrUnsupported && (r == C.MU_CUDA_ERROR_NOT_SUPPORTED || r == C.MU_CUDA_ERROR_PEER_ACCESS_UNSUPPORTED)
}
