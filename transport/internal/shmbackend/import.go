package shmbackend

import (
	"errors"
	"fmt"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport/internal/core"
	"github.com/muster/muster/transport/internal/memfile"
)

// An imported is a region of the peer's.
type imported struct {
	*datapb.ShmRegion
	path *path
	// bytes is the region, if it is in a file. The file is then attached.
	bytes []byte

	mu sync.Mutex
	// opened holds device memory as each local GPU reaches it.
	opened map[*cuda.Device]*cuda.Mapping
}

// An attachment is a file of the peer's, which many regions may share.
type attachment struct {
	memfile.Mapping
	writable bool
	users    int
}

func (p *path) Import(descriptor []byte) (core.Import, error) {
	region := new(datapb.ShmRegion)
	if err := proto.Unmarshal(descriptor, region); err != nil {
		return nil, err
	}
	return p.importRegion(region)
}

func (p *path) importRegion(region *datapb.ShmRegion) (*imported, error) {
	m, file := &imported{ShmRegion: region, path: p}, region.GetFile()
	if file == nil {
		return m, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	a := p.files[file.Inode]
	if a == nil {
		mapping, err := memfile.Attach(p.pid, memfile.Place{Descriptor: int(file.Descriptor_), Inode: file.Inode}, region.Writable)
		if err != nil {
			return nil, err
		}
		a = &attachment{Mapping: mapping, writable: region.Writable}
		p.files[file.Inode] = a
	}
	a.users++
	if file.Offset < 0 || region.Size < 0 || region.Size > int64(len(a.Bytes))-file.Offset || region.Writable && !a.writable {
		p.detach(file.Inode)
		return nil, fmt.Errorf("it described %d bytes at %d of a file of %d", region.Size, file.Offset, len(a.Bytes))
	}
	m.bytes = a.Bytes[file.Offset:][:region.Size]
	return m, nil
}

// detach needs the path's mutex.
func (p *path) detach(inode uint64) {
	a := p.files[inode]
	if a.users--; a.users == 0 {
		delete(p.files, inode)
		a.Close()
	}
}

// open maps another process's device memory for a GPU. A failure may pass: the driver
// refuses a new allocation while a freed one at its address is still mapped here.
func (m *imported) open(gpu *cuda.Device) (*cuda.Mapping, error) {
	if m.Device.Failure != "" {
		return nil, errors.New(m.Device.Failure)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if mapping := m.opened[gpu]; mapping != nil {
		return mapping, nil
	}
	var handle cuda.Handle
	if err := handle.UnmarshalBinary(m.Device.Handle); err != nil {
		return nil, err
	}
	mapping, err := gpu.Import(handle)
	if err != nil {
		return nil, err
	}
	if m.opened == nil {
		m.opened = map[*cuda.Device]*cuda.Mapping{}
	}
	m.opened[gpu] = mapping
	return mapping, nil
}

func (m *imported) Close() {
	for _, mapping := range m.opened {
		mapping.Close()
	}
	if m.File != nil {
		m.path.mu.Lock()
		defer m.path.mu.Unlock()
		m.path.detach(m.File.Inode)
	}
}
