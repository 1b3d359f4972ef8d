package memfile

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const hugePage = 2 << 20

// A Mapping is all of a file, in this process's memory.
type Mapping struct {
	Bytes []byte
	// reserved is the range around Bytes, which is aligned within it for huge pages.
	reserved []byte
}

// A File is memory that this process has made.
type File struct {
	Mapping
	place Place
}

// files holds each File that peers can open.
var files sync.Map

// Create returns size bytes of zeros, which must be more than none. Where the
// system can give them huge pages, they take up memory at once.
func Create(size int64) (_ *File, err error) {
	fd, err := unix.MemfdCreate("muster", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	var status unix.Stat_t
	if err = errors.Join(unix.Ftruncate(fd, size), unix.Fstat(fd, &status)); err == nil {
		// A peer that touched a page past the end would crash.
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	}
	f := &File{place: Place{Descriptor: fd, Inode: status.Ino}}
	if err == nil {
		f.Mapping, err = mapFile(fd, size, true)
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	f.collapse()
	files.Store(f, nil)
	return f, nil
}

// collapse gets huge pages even where they are off for shared memory, as they are
// by default. It needs Linux 6.1, and a page to start from.
func (f *File) collapse() {
	for rest := f.Bytes; len(rest) >= hugePage; rest = rest[hugePage:] {
		rest[0] = 0
		if errors.Is(unix.Madvise(rest[:hugePage], unix.MADV_COLLAPSE), unix.EINVAL) {
			return
		}
	}
}

// Discard gives the pages back to the system, and keeps their addresses valid.
func (f *File) Discard() {
	if _, open := files.LoadAndDelete(f); open {
		_ = unix.Madvise(f.Bytes, unix.MADV_REMOVE) // Or else they go with the last mapping.
		unix.Close(f.place.Descriptor)
	}
}

// Close ends this process's use of the file. A peer's mapping stays valid.
func (f *File) Close() {
	if _, open := files.LoadAndDelete(f); open {
		unix.Close(f.place.Descriptor)
	}
	f.Mapping.Close()
}

// Find says where memory is, if all of it is in one File.
func Find(memory []byte) (Place, bool) {
	for key := range files.Range {
		f := key.(*File)
		if offset := address(memory) - address(f.Bytes); offset >= 0 && offset+int64(len(memory)) <= int64(len(f.Bytes)) {
			return Place{f.place.Descriptor, f.place.Inode, offset}, true
		}
	}
	return Place{}, false
}

// Attach maps the whole of another process's file, or of this one's.
func Attach(pid int, place Place, writable bool) (Mapping, error) {
	// The descriptor may be another file's by now, and O_PATH does not disturb that one.
	name := fmt.Sprintf("/proc/%d/fd/%d", pid, place.Descriptor)
	path, err := unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return Mapping{}, &os.PathError{Op: "open", Path: name, Err: err}
	}
	defer unix.Close(path)
	var status unix.Stat_t
	if err := unix.Fstat(path, &status); err != nil || status.Ino != place.Inode || status.Mode&unix.S_IFMT != unix.S_IFREG {
		return Mapping{}, fmt.Errorf("%s is not the shared memory that was named", name)
	}
	mode := unix.O_RDONLY
	if writable {
		mode = unix.O_RDWR
	}
	fd, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", path), mode|unix.O_CLOEXEC, 0)
	if err != nil {
		return Mapping{}, &os.PathError{Op: "open", Path: name, Err: err}
	}
	defer unix.Close(fd)
	return mapFile(fd, status.Size, writable)
}

func mapFile(fd int, size int64, writable bool) (Mapping, error) {
	reserved, err := unix.Mmap(-1, 0, int(size)+hugePage, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return Mapping{}, os.NewSyscallError("mmap", err)
	}
	start := -address(reserved) & (hugePage - 1)
	m := Mapping{Bytes: reserved[start : start+size : start+size], reserved: reserved}
	access := unix.PROT_READ
	if writable {
		access |= unix.PROT_WRITE
	}
	if _, err := unix.MmapPtr(fd, 0, unsafe.Pointer(&m.Bytes[0]), uintptr(size), access, unix.MAP_SHARED|unix.MAP_FIXED); err != nil {
		m.Close()
		return Mapping{}, os.NewSyscallError("mmap", err)
	}
	return m, nil
}

// Close unmaps the memory: touching it afterwards crashes the process.
func (m Mapping) Close() {
	_ = unix.Munmap(m.reserved) // Fails only for a range that is not a mapping.
}

func address(memory []byte) int64 { return int64(uintptr(unsafe.Pointer(unsafe.SliceData(memory)))) }
