package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/muster/muster/internal/cuda/internal/driver"
	"github.com/muster/muster/transport"
)

// DMABuf returns a dma-buf of the pages around a range, for a NIC to register,
// and where in it the range starts. The descriptor is the caller's to close. If
// the GPU or driver has no dma-buf, the error matches [errors.ErrUnsupported].
func (d *Device) DMABuf(m transport.DeviceMemory) (fd int, offset int64, err error) {
	const action = "export memory as a dma-buf"
	if err := d.check(m); err != nil {
		return -1, 0, d.failed(action, err)
	}
	if !d.context.Facts().DMABuf {
		return -1, 0, d.failed(action, fmt.Errorf("that takes a data-centre GPU, NVIDIA's open kernel module and Linux 5.12: %w", errors.ErrUnsupported))
	}
	page := int64(os.Getpagesize())
	offset = int64(m.Pointer) % page
	if fd, err = d.context.DMABuf(m.Pointer-uintptr(offset), (offset+m.Size+page-1)/page*page); err != nil {
		return -1, 0, d.failed(action, err)
	}
	return fd, offset, nil
}

// SyncMemops has the driver's synchronous copies to the allocation around a range
// finish before they return, so that a NIC that reads it next sees them. Memory from
// cuMemCreate has no such setting, and the error then matches [errors.ErrUnsupported].
func (d *Device) SyncMemops(m transport.DeviceMemory) error {
	var refused error
	err := d.walk(m, func(p driver.Place) { refused = cmp.Or(refused, d.context.SyncMemops(p.Base)) })
	return d.failed("make copies synchronous", cmp.Or(err, refused))
}
