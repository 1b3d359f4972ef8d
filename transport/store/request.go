package store

import (
	"cmp"
	"fmt"
)

// request has the fields of any op, in their order on the wire.
type request struct {
	op     op
	keys   []string
	values [][]byte
	number int64
}

// shape says which fields an op has.
type shape struct {
	word   bool // A number of 32 bits.
	key    bool
	list   bool // Many keys.
	values int  // After the key, or after each of the list.
	number bool
}

var shapes = [...]shape{
	opValidate:   {word: true},
	opSet:        {key: true, values: 1},
	opCompareSet: {key: true, values: 2},
	opGet:        {key: true},
	opAdd:        {key: true, number: true},
	opCheck:      {list: true},
	opWait:       {list: true},
	opNumKeys:    {},
	opDelete:     {key: true},
	opAppend:     {key: true, values: 1},
	opMultiGet:   {list: true},
	opMultiSet:   {list: true, values: 1},
	opCancelWait: {},
	opPing:       {word: true},
	opQueuePush:  {key: true, values: 1},
	opQueuePop:   {key: true},
	opQueueLen:   {key: true},
	opListKeys:   {},
	opBarrier:    {key: true, number: true},
}

func (d *decoder) request() (request, error) {
	r := request{op: op(d.u8())}
	if int(r.op) >= len(shapes) {
		return r, fmt.Errorf("operation %d is %w", r.op, errProtocol)
	}
	shape, keys := shapes[r.op], 0
	switch {
	case shape.word:
		r.number = int64(d.u32())
	case shape.key:
		keys = 1
	case shape.list:
		keys = d.length("a list of keys", maxList)
	}
	for ; keys > 0 && d.err == nil; keys-- {
		r.keys = append(r.keys, d.key())
		for range shape.values {
			r.values = append(r.values, d.value())
		}
	}
	if shape.number {
		r.number = d.i64()
	}
	return r, d.err
}

func (e encoder) request(r request) {
	shape := shapes[r.op]
	e.u8(byte(r.op))
	switch {
	case shape.word:
		e.u32(uint32(r.number))
	case shape.list:
		e.i64(int64(len(r.keys)))
	}
	for i, key := range r.keys {
		e.key(key)
		for _, value := range r.values[i*shape.values:][:shape.values] {
			e.value(value)
		}
	}
	if shape.number {
		e.i64(r.number)
	}
}

// check finds what a server would hang up on.
func (r request) check() error {
	longestKey, longestValue := 0, 0
	for _, key := range r.keys {
		longestKey = max(longestKey, len(key))
	}
	for _, value := range r.values {
		longestValue = max(longestValue, len(value))
	}
	return cmp.Or(
		checkLength("a list of keys", uint64(len(r.keys)), maxList),
		checkLength("a key", uint64(longestKey), maxKey),
		checkLength("a value", uint64(longestValue), maxValue),
	)
}
