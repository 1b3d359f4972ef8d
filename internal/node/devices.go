package node

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/spec/accelerator"
	"github.com/muster/muster/placement"
)

// accelerator returns the kind of the worker's devices, or "" if it has none.
func (l *launch) accelerator() string {
	if len(l.order.Gpus) == 0 {
		return ""
	}
	return cmp.Or(l.order.Accelerator, placement.GPU)
}

// gpus returns the worker's own GPUs. The indices of its order may be another accelerator's.
func (l *launch) gpus() (own []*pb.Gpu) {
	for _, device := range l.self.Gpus {
		if l.accelerator() == placement.GPU && slices.Contains(l.order.Gpus, device.Index) {
			own = append(own, device)
		}
	}
	return own
}

// showDevices sets the variables that say which devices the worker sees, and
// which is its own. env is its environment so far.
func (l *launch) showDevices(env []string, set func(name string, value any)) {
	order, own, gpus := l.order, l.accelerator(), l.gpus()
	set("MUSTER_ACCELERATOR", own)
	set("MUSTER_DEVICES", commas(order.Gpus))
	set("MUSTER_NICS", strings.Join(order.Nics, ","))
	if own == placement.GPU {
		set("MUSTER_GPUS", commas(order.Gpus))
	} else {
		set("MUSTER_GPUS", "")
	}
	if len(gpus) > 0 && gpus[0].Simulated {
		set("MUSTER_SIMULATED_GPUS", 1)
	}
	// CUDA numbers the fastest device first unless it is told to do as NVML does.
	set("CUDA_DEVICE_ORDER", "PCI_BUS_ID")

	if order.Program.Visibility == pb.Program_UNCHANGED {
		if len(gpus) > 0 {
			set("LOCAL_RANK", ordinal(gpus[0], env))
		} else if own != "" {
			set("LOCAL_RANK", order.Gpus[0])
		}
		return
	}
	for _, kind := range accelerator.Names {
		switch variable := accelerator.Variable(kind); {
		case kind == own && own == placement.GPU:
			set(variable, commas(order.VisibleGpus))
		case kind == own:
			// Only CUDA is known to number devices in the order of the list. An ascending one means the same to all.
			visible := slices.Sorted(slices.Values(order.VisibleGpus))
			set(variable, l.deviceList(kind, visible))
			set("LOCAL_RANK", slices.Index(visible, slices.Min(order.Gpus)))
		case kind == placement.GPU || l.Resources[kind] > 0:
			set(variable, "")
		}
	}
}

// deviceList returns the value of an accelerator's variable that shows these devices.
func (l *launch) deviceList(kind string, indices []uint32) string {
	ids := l.DeviceIDs[kind]
	if ids == nil {
		return commas(indices)
	}
	list := make([]string, len(indices))
	for i, index := range indices {
		list[i] = ids[index]
	}
	return strings.Join(list, ",")
}

// ordinal returns the number that CUDA gives a device in a process with this environment.
func ordinal(device *pb.Gpu, env []string) int {
	for _, variable := range slices.Backward(env) {
		list, ok := strings.CutPrefix(variable, accelerator.Variable(placement.GPU)+"=")
		if !ok {
			continue
		}
		for position, entry := range strings.Split(list, ",") {
			entry = strings.TrimSpace(entry)
			if entry == strconv.Itoa(int(device.Index)) || entry != "" && strings.HasPrefix(device.Uuid, entry) {
				return position
			}
		}
		break
	}
	return int(device.Index)
}

func commas(numbers []uint32) string {
	texts := make([]string, len(numbers))
	for i, n := range numbers {
		texts[i] = strconv.Itoa(int(n))
	}
	return strings.Join(texts, ",")
}
