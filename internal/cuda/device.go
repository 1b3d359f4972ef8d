package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"

	"github.com/muster/muster/internal/cuda/internal/driver"
)

// A Device is one GPU. It is safe for concurrent use, and lasts as long as the process.
type Device struct {
	ordinal int
	context driver.Context

	streams pool[driver.Stream]
	events  pool[driver.Event]
	imports imports
}

var (
	opening sync.Mutex
	devices sync.Map // By ordinal.
)

// Count returns how many GPUs this process sees. It is 0 only with an error.
func Count() (int, error) { return driver.Count() }

// Open returns the GPU with a CUDA index. The first call for it starts its
// primary context, if nothing else in the process has; later ones are cheap.
func Open(ordinal int) (*Device, error) {
	if d, ok := devices.Load(ordinal); ok {
		return d.(*Device), nil
	}
	count, err := Count()
	if err != nil {
		return nil, fmt.Errorf("open GPU %d: %w", ordinal, err)
	}
	if ordinal < 0 || ordinal >= count {
		return nil, fmt.Errorf("open GPU %d: this process sees GPUs 0 to %d; check CUDA_VISIBLE_DEVICES: %w", ordinal, count-1, errors.ErrUnsupported)
	}
	opening.Lock()
	defer opening.Unlock()
	if d, ok := devices.Load(ordinal); ok {
		return d.(*Device), nil
	}
	c, err := driver.Open(ordinal)
	if err != nil {
		return nil, fmt.Errorf("open GPU %d: %w", ordinal, err)
	}
	d := &Device{
		ordinal: ordinal,
		context: c,
		streams: newPool(c.NewStream, c.DestroyStream),
		events:  newPool(c.NewEvent, c.DestroyEvent),
	}
	devices.Store(ordinal, d)
	return d, nil
}

// Ordinal returns the GPU's CUDA index in this process.
func (d *Device) Ordinal() int { return d.ordinal }

// UUID names the GPU in every process, as NVML and nvidia-smi spell it.
func (d *Device) UUID() string {
	u := d.context.Facts().UUID
	return fmt.Sprintf("GPU-%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}

// Name returns the model, such as "NVIDIA H100 80GB HBM3".
func (d *Device) Name() string { return d.context.Facts().Name }

// BusID returns the PCI address as sysfs spells it, such as "0000:3b:00.0".
func (d *Device) BusID() string { return strings.ToLower(d.context.Facts().BusID) }

// ComputeCapability returns 9 and 0 for an H100.
func (d *Device) ComputeCapability() (major, minor int) {
	facts := d.context.Facts()
	return facts.Major, facts.Minor
}

// LockThread ties the calling goroutine to its thread, and makes this GPU the thread's
// current one, as libraries such as NCCL expect. Call it once, in a goroutine of its own,
// and do not unlock the thread: it then ends with the goroutine, and no other inherits its state.
func (d *Device) LockThread() error {
	runtime.LockOSThread()
	return d.failed("make its context current", d.context.Enter())
}

// failed says what could not be done, and on which GPU. It passes nil through.
func (d *Device) failed(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("GPU %d: %s: %w", d.ordinal, action, err)
}
