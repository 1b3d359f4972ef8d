//go:build linux

package party

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/transport"
)

// maxVector is the most pieces that one system call takes.
const maxVector = 1024

// Syscalls is one end of a transfer of the same pieces as Cache's, with nothing but copies or system calls, from lists
// that are made beforehand. Its back end is "writev", "process_vm_readv" or "memcpy". The last two use as many threads as the engine.
type Syscalls struct {
	pool
	listener net.Listener
	stream   net.Conn
	other    Whereabouts
	// mirror stands in for the source's memory, for memcpy.
	mirror pool

	mine, copied [][]byte
	remote       []unix.RemoteIovec
}

// Whereabouts are those of an end and of its tensors.
type Whereabouts struct {
	Address string
	PID     int
	Tensors []uintptr
}

func allocate(s CacheSetup) (p pool, err error) {
	size := s.Blocks * s.BlockBytes
	if s.Plain {
		return pool{setup: s, tensors: slices.Collect(slices.Chunk(make([]byte, s.Tensors*size), size))}, nil
	}
	buffer, err := transport.Alloc(int64(s.Tensors * size))
	if err != nil {
		return p, err
	}
	return pool{setup: s, tensors: slices.Collect(slices.Chunk(buffer.Bytes(), size))}, nil
}

// Start returns what the other end needs for Meet.
func (s *Syscalls) Start(setup CacheSetup, self *Whereabouts) (err error) {
	if s.pool, err = allocate(setup); err != nil {
		return err
	}
	if setup.Backend == "memcpy" {
		if s.mirror, err = allocate(setup); err != nil {
			return err
		}
	}
	if s.listener, err = net.Listen("tcp", setup.IP+":0"); err != nil {
		return err
	}
	*self = Whereabouts{Address: s.listener.Addr().String(), PID: os.Getpid()}
	for _, tensor := range s.tensors {
		self.Tensors = append(self.Tensors, uintptr(unsafe.Pointer(&tensor[0])))
	}
	return nil
}

// Meet takes what the other end's Start returned.
func (s *Syscalls) Meet(other Whereabouts, _ *None) (err error) {
	if s.other = other; s.setup.Rank == 0 {
		s.stream, err = s.listener.Accept()
	} else {
		s.stream, err = net.Dial("tcp", other.Address)
	}
	return err
}

// Prepare also makes the lists.
func (s *Syscalls) Prepare(r Request, _ *None) error {
	s.request, s.remote = r, nil
	s.mirror.scramble()
	s.scramble()
	s.mine, s.copied = s.own(), s.mirror.pieces(r.From)
	for _, tensor := range s.other.Tensors {
		for _, block := range r.From {
			s.remote = append(s.remote, unix.RemoteIovec{Base: tensor + uintptr(block*s.setup.BlockBytes), Len: s.setup.BlockBytes})
		}
	}
	return nil
}

// Move does this end's part of the request. For memcpy there is no source's end.
func (s *Syscalls) Move(_ None, backend *string) (err error) {
	switch *backend = s.setup.Backend; {
	case s.setup.Rank == 0 && *backend == "writev":
		_, err = (*net.Buffers)(&s.mine).WriteTo(s.stream)
	case s.setup.Rank == 0:
	case *backend == "writev":
		err = readv(s.stream.(*net.TCPConn), s.mine)
	case *backend == "memcpy":
		err = s.byTensor(func(from, to int) error {
			for i := from; i < to; i++ {
				copy(s.mine[i], s.copied[i])
			}
			return nil
		})
	default:
		err = s.byTensor(func(from, to int) error {
			_, err := unix.ProcessVMReadv(s.other.PID, vector(s.mine[from:to]), s.remote[from:to], 0)
			return err
		})
	}
	return err
}

// SourceSum is the source's Sum, for memcpy.
func (s *Syscalls) SourceSum(_ None, sum *uint32) error {
	*sum = checksum(s.copied)
	return nil
}

// byTensor calls move with each tensor's range of the pieces.
func (s *Syscalls) byTensor(move func(from, to int) error) error {
	var threads errgroup.Group
	threads.SetLimit(min(4, runtime.GOMAXPROCS(0)))
	for from, n := 0, len(s.request.To); from < len(s.mine); from += n {
		threads.Go(func() error { return move(from, from+n) })
	}
	return threads.Wait()
}

func vector(pieces [][]byte) []unix.Iovec {
	vector := make([]unix.Iovec, len(pieces))
	for i, piece := range pieces {
		vector[i].Base = &piece[0]
		vector[i].SetLen(len(piece))
	}
	return vector
}

// readv fills pieces, and uses up their list.
func readv(stream *net.TCPConn, pieces [][]byte) error {
	socket, err := stream.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = socket.Read(func(fd uintptr) bool {
		for len(pieces) > 0 {
			n, err := unix.Readv(int(fd), pieces[:min(len(pieces), maxVector)])
			if errors.Is(err, unix.EAGAIN) {
				return false
			} else if n <= 0 {
				failure = fmt.Errorf("readv: %w", errors.Join(io.ErrUnexpectedEOF, err))
				break
			}
			for ; len(pieces) > 0 && n >= len(pieces[0]); pieces = pieces[1:] {
				n -= len(pieces[0])
			}
			if n > 0 {
				pieces[0] = pieces[0][n:]
			}
		}
		return true
	})
	return errors.Join(err, failure)
}
