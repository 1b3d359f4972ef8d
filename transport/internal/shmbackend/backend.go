// Package shmbackend is the machinery of transport/shm.
package shmbackend

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/machine"
	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/core"
)

// Options is shm.Options.
type Options struct {
	AcrossNamespaces bool
}

type backend struct {
	self  *datapb.ShmProcess
	probe *transport.Buffer
}

// New returns the back end, or why this process cannot have it. The error matches [errors.ErrUnsupported].
func New(options Options) (core.Backend, error) {
	nonce := []byte(rand.Text())
	probe, err := transport.AllocShared(int64(len(nonce)))
	if err != nil {
		return nil, fmt.Errorf("%w: shm needs Linux, and a container that allows memfd_create: %w", errors.ErrUnsupported, err)
	}
	copy(probe.Bytes(), nonce)
	id, err := machine.Identify()
	if err != nil {
		probe.Free()
		return nil, fmt.Errorf("%w: shm needs /proc to tell which machine this is: %w", errors.ErrUnsupported, err)
	}
	return &backend{&datapb.ShmProcess{
		BootId: id.Boot, NetworkNamespace: id.NetworkNamespace, PidNamespace: id.PIDNamespace,
		AcrossNamespaces: options.AcrossNamespaces, Pid: int32(os.Getpid()), Probe: describeHost(probe.Bytes()), Nonce: nonce,
	}, probe}, nil
}

func (*backend) Name() string { return "shm" }

func (*backend) Alloc(size int64) (*transport.Buffer, error) { return transport.AllocShared(size) }

func (b *backend) Close() { b.probe.Free() }

func (b *backend) Connect(_ context.Context, peer core.Peer, exchange core.Exchange) (core.Path, error) {
	encoded, err := proto.Marshal(b.self)
	if err == nil {
		encoded, err = exchange(encoded)
	}
	theirs := new(datapb.ShmProcess)
	if err == nil {
		err = proto.Unmarshal(encoded, theirs)
	}
	switch {
	case err != nil:
		return nil, err
	case theirs.BootId != b.self.BootId:
		return nil, fmt.Errorf("%w: the peer is on another machine", core.ErrUnsuited)
	case theirs.NetworkNamespace != b.self.NetworkNamespace && (!theirs.AcrossNamespaces || !b.self.AcrossNamespaces):
		return nil, fmt.Errorf("%w: the peer is in another network namespace, which counts as another machine unless both set AcrossNamespaces",
			core.ErrUnsuited)
	case theirs.PidNamespace != b.self.PidNamespace:
		return nil, fmt.Errorf("the peer is in another PID namespace, which hides its memory; let the containers share one (%s)",
			"--pid=host, or shareProcessNamespace")
	}
	p := &path{peer: peer, pid: int(theirs.Pid), files: map[uint64]*attachment{}}
	return p, p.probe(theirs)
}

// probe finds out in which ways the peer's memory can be read.
func (p *path) probe(theirs *datapb.ShmProcess) error {
	mapped, err := p.importRegion(theirs.Probe)
	if err == nil {
		defer mapped.Close()
		if !bytes.Equal(mapped.bytes, theirs.Nonce) {
			err = fmt.Errorf("process %d is not the peer", p.pid)
		}
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot map the peer's memory; run both as one user, and let them see each other in /proc: %w", err)
	} else if err != nil {
		return fmt.Errorf("cannot map the peer's memory: %w", err)
	}
	var v vectors
	v.add(make([]byte, len(theirs.Nonce)), uintptr(theirs.Probe.Address))
	p.unreadable = v.read(p.pid)
	return nil
}
