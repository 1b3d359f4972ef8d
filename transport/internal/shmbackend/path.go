package shmbackend

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/core"
	"github.com/muster/muster/transport/internal/cpucache"
)

const (
	// hostStep and deviceStep are how many bytes are copied between looks at the context.
	hostStep   = 4 << 20
	deviceStep = 256 << 20
)

// A path copies from one peer's memory, on the goroutine that reads.
type path struct {
	peer core.Peer
	pid  int
	// unreadable is why the peer's plain memory cannot be read, if it cannot.
	unreadable error

	mu    sync.Mutex
	files map[uint64]*attachment // By inode.
}

func (p *path) Read(ctx context.Context, segments []core.Segment) error {
	for _, s := range segments {
		if why := p.obstacle(s.Local.(*registration), s.Remote.(*imported)); why != "" {
			p.peer.Note("shm stages through shared host memory, since " + why)
			return core.ErrStage
		}
	}
	if crumbs(segments) {
		return core.ErrStage
	}
	for _, s := range segments {
		var err error
		switch to, from := s.Local.(*registration), s.Remote.(*imported); {
		case to.Size() == 0 || from.Size == 0:
		case to.gpu != nil:
			err = p.readDevice(ctx, to, from, s.Pieces)
		case from.File != nil:
			err = steps(ctx, s.Pieces, hostStep, func(at, source, length int64) error {
				cpucache.Bypass(to.Host[at:at+length], from.bytes[source:])
				return nil
			}, func() error { return nil })
		default:
			err = p.readProcess(ctx, to, from, s.Pieces)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// crumbs reports whether a read takes plain memory in many tiny runs. The kernel
// pins pages for each run, which costs far more than having the peer gather them.
func crumbs(segments []core.Segment) bool {
	const many, tiny = 256, 1 << 10
	var runs, bytes int64
	for _, s := range segments {
		from, end := s.Remote.(*imported), int64(-1)
		if from.File != nil || from.Device != nil {
			continue
		}
		for _, p := range s.Pieces {
			if p.RemoteOffset != end {
				runs++
			}
			bytes, end = bytes+p.Length, p.RemoteOffset+p.Length
		}
	}
	return runs >= many && bytes < runs*tiny
}

// obstacle says why there is no way from one region straight to another, if there is none.
func (p *path) obstacle(to *registration, from *imported) string {
	switch {
	case to.Size() == 0 || from.Size == 0:
	case (to.gpu == nil) != (from.Device == nil):
		return "one end is on a GPU and the other is not"
	case to.gpu != nil && p.pid != os.Getpid():
		if _, err := from.open(to.gpu); err != nil {
			return fmt.Sprintf("CUDA IPC cannot reach the peer's memory: %v", err)
		}
	case to.gpu == nil && from.File == nil && p.unreadable != nil:
		return fmt.Sprintf("the peer's own memory cannot be read (%v); take it from Alloc, or allow that call "+
			"(kernel.yama.ptrace_scope=0, or CAP_SYS_PTRACE in a container)", p.unreadable)
	}
	return ""
}

// steps calls add for each run of the pieces, with neighbours merged. After every
// so many bytes, and at the end, it calls flush and looks at the context.
func steps(ctx context.Context, pieces []transport.Piece, step int64, add func(at, source, length int64) error, flush func() error) error {
	room := step
	for i := 0; i < len(pieces); {
		at, source, length := pieces[i].LocalOffset, pieces[i].RemoteOffset, pieces[i].Length
		for i++; i < len(pieces) && pieces[i].LocalOffset == at+length && pieces[i].RemoteOffset == source+length; i++ {
			length += pieces[i].Length
		}
		for length > 0 {
			n := min(length, room)
			if err := add(at, source, n); err != nil {
				return err
			}
			at, source, length, room = at+n, source+n, length-n, room-n
			if room > 0 {
				continue
			}
			if err := errors.Join(flush(), ctx.Err()); err != nil {
				return err
			}
			room = step
		}
	}
	return errors.Join(flush(), ctx.Err())
}

var spareVectors = sync.Pool{New: func() any { return new(vectors) }}

func (p *path) readProcess(ctx context.Context, to *registration, from *imported, pieces []transport.Piece) error {
	v := spareVectors.Get().(*vectors)
	defer spareVectors.Put(v)
	flush := func() error { return v.read(p.pid) }
	return steps(ctx, pieces, hostStep, func(at, source, length int64) error {
		if full := v.add(to.Host[at:at+length], uintptr(from.Address)+uintptr(source)); full {
			return flush()
		}
		return nil
	}, flush)
}

var spareCopies = sync.Pool{New: func() any { return new([]cuda.Copy) }}

func (p *path) readDevice(ctx context.Context, to *registration, from *imported, pieces []transport.Piece) error {
	var base uintptr
	if p.pid != os.Getpid() {
		mapping, err := from.open(to.gpu)
		if err != nil {
			return err
		}
		base = mapping.Memory().Pointer
	} else if found, ok := onGPUs.Load(from.Device.Token); ok {
		owner := found.(*registration)
		owner.mu.RLock()
		defer owner.mu.RUnlock()
		if !owner.closed {
			base = owner.Device.Pointer
		}
	}
	if base == 0 {
		return errors.New("the peer's memory has gone")
	}
	copies := spareCopies.Get().(*[]cuda.Copy)
	defer spareCopies.Put(copies)
	return steps(ctx, pieces, deviceStep, func(at, source, length int64) error {
		*copies = append(*copies, cuda.Copy{To: to.Device.Pointer + uintptr(at), From: base + uintptr(source), Size: length})
		return nil
	}, func() error {
		defer func() { *copies = (*copies)[:0] }()
		return to.gpu.Copy(*copies)
	})
}

func (*path) Write(_ context.Context, s core.Segment) error {
	from, to := s.Local.(*registration), s.Remote.(*imported)
	if !to.Writable || to.File == nil {
		return errors.New("it asked for a write to memory that is no staging slot")
	}
	for _, p := range s.Pieces {
		copy(to.bytes[p.RemoteOffset:], from.Host[p.LocalOffset:][:p.Length])
	}
	return nil
}

func (*path) Answer(context.Context, []byte) ([]byte, error) { return nil, errors.ErrUnsupported }

func (*path) Close() {}
