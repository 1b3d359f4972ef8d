package joblog

import (
	"encoding/binary"
	"hash/crc32"
)

// Line is one line of a worker's output.
type Line struct {
	Group, Role    string
	Instance, Rank int
	Generation     uint64
	Stderr         bool
	Text           []byte // Any bytes, without the newline.
	Partial        bool   // The line goes on in this stream's next Line.
}

// A record stores one Line:
//
//	uint32   length of the body, little-endian
//	uint32   CRC-32C of the body
//	body     flags byte; instance, rank and generation as uvarints;
//	         group and role, each behind its length as a uvarint; text
const recordHeader = 8

const (
	flagStderr = 1 << iota
	flagPartial
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func appendRecord(b []byte, l Line) []byte {
	start := len(b)
	var flags byte
	if l.Stderr {
		flags |= flagStderr
	}
	if l.Partial {
		flags |= flagPartial
	}
	b = append(b, make([]byte, recordHeader)...)
	b = append(b, flags)
	for _, n := range []uint64{uint64(l.Instance), uint64(l.Rank), l.Generation} {
		b = binary.AppendUvarint(b, n)
	}
	for _, s := range []string{l.Group, l.Role} {
		b = append(binary.AppendUvarint(b, uint64(len(s))), s...)
	}
	b = append(b, l.Text...)

	body := b[start+recordHeader:]
	binary.LittleEndian.PutUint32(b[start:], uint32(len(body)))
	binary.LittleEndian.PutUint32(b[start+4:], crc32.Checksum(body, castagnoli))
	return b
}

// recordSize returns the size that the record at the start of b claims to have.
func recordSize(b []byte) int64 {
	if len(b) < recordHeader {
		return recordHeader
	}
	return recordHeader + int64(binary.LittleEndian.Uint32(b))
}

// parseRecords returns the whole, undamaged records at the start of b, and their
// size. The lines' texts point into b.
func parseRecords(b []byte) (lines []Line, size int64) {
	for {
		n := recordSize(b)
		if n > int64(len(b)) || crc32.Checksum(b[recordHeader:n], castagnoli) != binary.LittleEndian.Uint32(b[4:]) {
			return lines, size
		}
		line, ok := parseBody(b[recordHeader:n:n])
		if !ok {
			return lines, size
		}
		lines, size, b = append(lines, line), size+n, b[n:]
	}
}

func parseBody(b []byte) (Line, bool) {
	if len(b) == 0 { // Zeros, which a power cut can leave, have a valid checksum.
		return Line{}, false
	}
	l := Line{Stderr: b[0]&flagStderr != 0, Partial: b[0]&flagPartial != 0}
	b = b[1:]
	ok := true
	number := func() uint64 {
		n, size := binary.Uvarint(b)
		ok = ok && size > 0
		b = b[max(size, 0):]
		return n
	}
	name := func() (s string) {
		n := number()
		if ok = ok && n <= uint64(len(b)); ok {
			s, b = string(b[:n]), b[n:]
		}
		return s
	}
	l.Instance, l.Rank, l.Generation = int(number()), int(number()), number()
	l.Group, l.Role = name(), name()
	l.Text = b
	return l, ok
}
