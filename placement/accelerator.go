package placement

import "github.com/muster/muster/internal/spec/accelerator"

// Accelerator returns the resource with numbered devices that a bundle asks for,
// or "". It is one of GPU, NPU, HPU, TPU, XPU, MLU and neuron_cores.
func (r Resources) Accelerator() string {
	for _, kind := range accelerator.Names {
		if r[kind] > 0 {
			return kind
		}
	}
	return ""
}

// DeviceShare returns the part of each of its devices that a bundle holds, in
// ten-thousandths and rounded as the ledger does, or 0 if it has no device.
func (r Resources) DeviceShare() int {
	kind := r.Accelerator()
	return int(min(toAmount(kind, r[kind]), one))
}

func isAccelerator(resource string) bool { return accelerator.Variable(resource) != "" }
