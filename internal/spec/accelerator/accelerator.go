// Package accelerator lists the resources that are made of numbered devices. A
// bundle gets device indices of such a resource, and a fraction of it lives on one device.
package accelerator

var kinds = []struct{ name, variable string }{
	{"GPU", "CUDA_VISIBLE_DEVICES"},
	{"NPU", "ASCEND_RT_VISIBLE_DEVICES"},
	{"HPU", "HABANA_VISIBLE_MODULES"},
	{"TPU", "TPU_VISIBLE_CHIPS"},
	{"XPU", "ZE_AFFINITY_MASK"},
	{"MLU", "MLU_VISIBLE_DEVICES"},
	{"neuron_cores", "NEURON_RT_VISIBLE_CORES"},
}

// Names holds the resources' names, GPU first. It must not be changed.
var Names = func() (names []string) {
	for _, kind := range kinds {
		names = append(names, kind.name)
	}
	return names
}()

// Variable returns the environment variable that limits a process to some of an
// accelerator's devices, or "" for a resource that is no accelerator.
func Variable(resource string) string {
	for _, kind := range kinds {
		if kind.name == resource {
			return kind.variable
		}
	}
	return ""
}
