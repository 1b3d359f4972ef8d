package store

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/muster/muster/transport"
)

// The limits of torch's own server.
const (
	maxKey   = 8 << 10 // With its prefixes.
	maxValue = 8 << 20
	maxList  = 128 << 10 // Keys in one request.
)

// ErrLimit reports a key, a value or a list that is too long, or a server that is full.
var ErrLimit = errors.New("over the store's limit")

var (
	errClosed   = fmt.Errorf("the client is %w", transport.ErrClosed)
	errProtocol = errors.New("not the TCPStore protocol of torch 2.5 or later")
)

// An op is the first byte of a request.
type op byte

const (
	opValidate op = iota
	opSet
	opCompareSet
	opGet
	opAdd
	opCheck
	opWait
	opNumKeys
	opDelete
	opAppend
	opMultiGet
	opMultiSet
	opCancelWait
	opPing
	opQueuePush
	opQueuePop
	opQueueLen
	opListKeys
	opBarrier
)

const (
	magic = 0x3C85F7CE
	// ready answers a check, a wait or a barrier. notReady answers a check or a cancellation.
	ready, notReady = 0, 1
)

// torch writes numbers in its machine's order, and runs only on little-endian ones.
var order = binary.LittleEndian

// decoder reads fields. After its first error it reads only zeros.
type decoder struct {
	in  *bufio.Reader
	err error
	// reserve, if set, may refuse the memory that a field is about to take.
	reserve func(bytes int) error
	scratch [8]byte
}

func (d *decoder) fixed(size int) uint64 {
	if clear(d.scratch[:]); d.err == nil {
		_, d.err = io.ReadFull(d.in, d.scratch[:size])
	}
	if d.err != nil {
		return 0
	}
	return order.Uint64(d.scratch[:])
}

func (d *decoder) u8() byte    { return byte(d.fixed(1)) }
func (d *decoder) u32() uint32 { return uint32(d.fixed(4)) }
func (d *decoder) i64() int64  { return int64(d.fixed(8)) }

func (d *decoder) length(what string, limit int) int {
	n := d.fixed(8)
	if d.err == nil {
		d.err = checkLength(what, n, limit)
	}
	if d.err != nil {
		return 0
	}
	return int(n)
}

func (d *decoder) field(what string, limit int) []byte {
	n := d.length(what, limit)
	if d.err == nil && d.reserve != nil {
		d.err = d.reserve(n)
	}
	if d.err != nil {
		return nil
	}
	data := make([]byte, n)
	_, d.err = io.ReadFull(d.in, data)
	return data
}

func (d *decoder) key() string   { return string(d.field("a key", maxKey)) }
func (d *decoder) value() []byte { return d.field("a value", maxValue) }

// keys grows with what arrives, not with the count that is claimed.
func (d *decoder) keys(limit int) (keys []string) {
	for n := d.length("a list of keys", limit); n > 0 && d.err == nil; n-- {
		keys = append(keys, d.key())
	}
	return keys
}

func checkLength(what string, n uint64, limit int) error {
	if n > uint64(limit) {
		return fmt.Errorf("%s of length %d is %w of %d", what, n, ErrLimit, limit)
	}
	return nil
}

// encoder writes fields. Flush returns the first error.
type encoder struct{ *bufio.Writer }

func (e encoder) u8(b byte)    { _ = e.WriteByte(b) }
func (e encoder) u32(n uint32) { _, _ = e.Write(order.AppendUint32(e.AvailableBuffer(), n)) }
func (e encoder) i64(n int64)  { _, _ = e.Write(order.AppendUint64(e.AvailableBuffer(), uint64(n))) }

func (e encoder) value(data []byte) {
	e.i64(int64(len(data)))
	_, _ = e.Write(data)
}

func (e encoder) key(key string) {
	e.i64(int64(len(key)))
	_, _ = e.WriteString(key)
}

func (e encoder) keys(keys []string) {
	e.i64(int64(len(keys)))
	for _, key := range keys {
		e.key(key)
	}
}
