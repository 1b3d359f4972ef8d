package cuda

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/muster/muster/internal/cuda/internal/driver"
	"github.com/muster/muster/transport"
)

// A Copy is one run of bytes. Each end is an address in pinned host memory, in
// the memory of any GPU, or in a [Mapping]. The driver takes any other address
// for plain host memory, so a wrong one can crash the process: see [Device.Check].
type Copy = driver.Copy

// Copy returns when all the copies are done, and later kernels on any stream
// would see them. It waits for no other work, and sleeps rather than spins. After
// an error some may have been made, but nothing lands once Copy has returned.
//
// No copy may write what another in the list reads or writes. Neighbours in the
// list that have one size and constant strides cost as little to queue as one copy.
func (d *Device) Copy(copies []Copy) error {
	if len(copies) == 0 {
		return nil
	}
	return d.failed("copy", d.complete(func(s driver.Stream) error { return d.queue(s, copies) }))
}

// Upload copies all of from, which may be any memory, to the start of to.
func (d *Device) Upload(to transport.DeviceMemory, from []byte) error {
	return d.failed("upload", d.withHost(to, from, func(host uintptr) Copy {
		return Copy{To: to.Pointer, From: host, Size: int64(len(from))}
	}))
}

// Download fills to, which may be any memory, from the start of from.
func (d *Device) Download(to []byte, from transport.DeviceMemory) error {
	return d.failed("download", d.withHost(from, to, func(host uintptr) Copy {
		return Copy{To: host, From: from.Pointer, Size: int64(len(to))}
	}))
}

// withHost makes one copy between device memory and host memory that Go may own.
func (d *Device) withHost(m transport.DeviceMemory, host []byte, between func(host uintptr) Copy) error {
	if int64(len(host)) > m.Size {
		return fmt.Errorf("%d bytes of host memory against %d on the device: %w", len(host), m.Size, transport.ErrOutOfRange)
	}
	if len(host) == 0 {
		return nil
	}
	if place, err := d.context.Locate(m.Pointer); err != nil || !place.OnDevice {
		return cmp.Or(err, d.check(m))
	}
	var still runtime.Pinner
	still.Pin(&host[0])
	defer still.Unpin()
	return d.complete(func(s driver.Stream) error { return d.queue(s, []Copy{between(Address(host))}) })
}

func (d *Device) queue(s driver.Stream, copies []Copy) error {
	for i, c := range copies {
		if c.Size < 0 {
			return fmt.Errorf("copy %d of the list has %d bytes: %w", i, c.Size, transport.ErrOutOfRange)
		}
	}
	return d.context.Queue(s, copies)
}

// complete lends a stream to queue, and waits for what that put on it, even if it then failed.
func (d *Device) complete(queue func(driver.Stream) error) error {
	event, err := d.events.get()
	if err != nil {
		return err
	}
	defer d.events.put(event)
	stream, err := d.streams.get()
	if err != nil {
		return err
	}
	defer d.streams.put(stream)
	err = queue(stream)
	return cmp.Or(err, d.context.Drain(stream, event))
}
