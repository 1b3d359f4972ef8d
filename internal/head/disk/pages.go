package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"slices"
)

// The layout of a bbolt file, version 2.
const (
	pageHeader  = 16 // id:8 kind:2 count:2 overflow:4
	elementSize = 16 // In a branch, position:4 key:4 page:8. In a leaf, flags:4 position:4 key:4 value:4.
	metaSize    = 64 // magic:4 version:4 pageSize:4 flags:4 root:8 sequence:8 freelist:8 pages:8 writes:8 sum:8
	boltMagic   = 0xED0CDAED
	// noFreelist means that the free pages are those that no tree reaches.
	noFreelist = 1<<64 - 1

	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10
	bucketElement                      = 0x01
)

var native = binary.NativeEndian

// pages walks a bbolt file without bbolt, which maps it into memory and trusts each
// pointer: damage makes it fault or loop for ever, in its own checker too.
type pages struct {
	file *os.File
	size uint64
	seen []bool
}

// checkPages makes sure that no page of the file is used twice, or both used and free, and that
// all keys are in order and inside their pages. It returns the count of transactions.
func checkPages(path string) (writes uint64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	} else if info.Size() == 0 {
		return 0, errors.New("it is empty")
	}
	meta := newestMeta(file)
	if meta == nil {
		return 0, errors.New("neither of its two headers can be read")
	}
	p := pages{file: file, size: uint64(native.Uint32(meta[8:]))}
	count := native.Uint64(meta[40:])
	if count*p.size > uint64(info.Size()) {
		return 0, fmt.Errorf("it is cut short, to %d bytes of %d", info.Size(), count*p.size)
	}
	p.seen = make([]bool, count)
	defer func() {
		if recover() != nil { // Slices do the checking of bounds.
			err = errors.New("a page points outside itself")
		}
	}()
	p.seen[0], p.seen[1] = true, true
	if _, _, err := p.walk(native.Uint64(meta[16:])); err != nil {
		return 0, err
	}
	if err := p.freelist(native.Uint64(meta[32:])); err != nil {
		return 0, err
	}
	return native.Uint64(meta[48:]), nil
}

// newestMeta returns the header that bbolt will use, or nil.
func newestMeta(file *os.File) (newest []byte) {
	offset := int64(0)
	for range 2 {
		meta, sum := make([]byte, metaSize), fnv.New64a()
		_, err := file.ReadAt(meta, offset+pageHeader)
		sum.Write(meta[:56])
		offset = int64(os.Getpagesize())
		if err != nil || native.Uint32(meta) != boltMagic || native.Uint64(meta[56:]) != sum.Sum64() {
			continue
		}
		if offset = int64(native.Uint32(meta[8:])); newest == nil || native.Uint64(meta[48:]) > native.Uint64(newest[48:]) {
			newest = meta
		}
	}
	return newest
}

func (p *pages) claim(id uint64) error {
	if id >= uint64(len(p.seen)) || p.seen[id] {
		return fmt.Errorf("page %d is used twice, or lies past the end", id)
	}
	p.seen[id] = true
	return nil
}

// read claims a page and those that it runs over into.
func (p *pages) read(id uint64) ([]byte, error) {
	if err := p.claim(id); err != nil {
		return nil, err
	}
	header := make([]byte, pageHeader)
	if _, err := p.file.ReadAt(header, int64(id*p.size)); err != nil {
		return nil, err
	} else if native.Uint64(header) != id {
		return nil, fmt.Errorf("page %d has been overwritten", id)
	}
	overflow := uint64(native.Uint32(header[12:]))
	for i := range overflow {
		if err := p.claim(id + 1 + i); err != nil {
			return nil, err
		}
	}
	page := make([]byte, (1+overflow)*p.size)
	_, err := p.file.ReadAt(page, int64(id*p.size))
	return page, err
}

// walk checks a tree, and returns its first and last keys.
func (p *pages) walk(id uint64) (first, last []byte, err error) {
	page, err := p.read(id)
	if err != nil {
		return nil, nil, err
	}
	return p.elements(id, page)
}

func (p *pages) elements(id uint64, page []byte) (first, last []byte, err error) {
	kind, count := native.Uint16(page[8:]), int(native.Uint16(page[10:]))
	if kind != leafPage && (kind != branchPage || count == 0) {
		return nil, nil, fmt.Errorf("page %d is of no known kind", id)
	}
	for i := range count {
		element := slices.Clip(page[pageHeader+i*elementSize:])
		field := func(n int) uint64 { return uint64(native.Uint32(element[4*n:])) }
		var key, low, high []byte
		if kind == branchPage {
			key = element[field(0):][:field(1)]
			low, high, err = p.walk(native.Uint64(element[8:]))
		} else {
			key = element[field(1):][:field(2)]
			low, high = key, key
			err = p.value(id, field(0), element[field(1)+field(2):][:field(3)])
		}
		if err != nil {
			return nil, nil, err
		} else if !bytes.Equal(key, low) || bytes.Compare(last, key) >= 0 {
			return nil, nil, fmt.Errorf("the keys of page %d are out of order", id)
		}
		if last = high; i == 0 {
			first = key
		}
	}
	return first, last, nil
}

// value follows a leaf's value if that is a bucket, which has a root page or holds one.
func (p *pages) value(id, flags uint64, value []byte) (err error) {
	switch {
	case flags&bucketElement == 0:
	case native.Uint64(value) != 0:
		_, _, err = p.walk(native.Uint64(value))
	default:
		_, _, err = p.elements(id, value[16:])
	}
	return err
}

func (p *pages) freelist(id uint64) error {
	if id == noFreelist {
		return nil
	}
	page, err := p.read(id)
	if err != nil {
		return err
	} else if native.Uint16(page[8:]) != freelistPage {
		return fmt.Errorf("page %d is not the list of free pages", id)
	}
	count, ids := uint64(native.Uint16(page[10:])), page[pageHeader:]
	if count == 0xFFFF {
		count, ids = native.Uint64(ids), ids[8:]
	}
	for i := range count {
		if err := p.claim(native.Uint64(ids[8*i:])); err != nil {
			return err
		}
	}
	return nil
}
