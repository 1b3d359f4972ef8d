package store

import (
	"bytes"
	"container/list"
	"fmt"
	"slices"
	"strconv"
	"sync"
)

// table is what a server holds. Its methods need the lock, and never block.
type table struct {
	sync.Mutex
	room   budget
	values map[string]*value
	queues map[string][]*value
	// awaiting and barriers hold the *waiter of each key, in order of arrival.
	awaiting, barriers map[string]*list.List
}

// A value never changes. It is paid for until the table and the last reply that carries it let go.
type value struct {
	data    []byte
	holders int
}

func newTable(maxBytes int64) *table {
	return &table{
		room:   budget{purpose: "the keys and values", limit: maxBytes},
		values: map[string]*value{}, queues: map[string][]*value{}, awaiting: map[string]*list.List{}, barriers: map[string]*list.List{},
	}
}

// admit pays for a value, and for its key too if that is new.
func (t *table) admit(key string, isNew bool, data []byte) (*value, error) {
	price := cost(len(data))
	if isNew {
		price += cost(len(key))
	}
	return &value{data: data, holders: 1}, t.room.take(price)
}

// hold returns a key's value, or nil. The caller must release it.
func (t *table) hold(key string) *value {
	v := t.values[key]
	if v != nil {
		v.holders++
	}
	return v
}

func (t *table) release(v *value) {
	if v == nil {
		return
	}
	if v.holders--; v.holders == 0 {
		t.room.give(cost(len(v.data)))
	}
}

func (v *value) bytes() []byte {
	if v == nil {
		return nil
	}
	return v.data
}

func (t *table) has(key string) bool { return t.values[key] != nil || len(t.queues[key]) > 0 }

func (t *table) set(key string, data []byte) error {
	old := t.values[key]
	v, err := t.admit(key, old == nil, data)
	if err != nil {
		return err
	}
	t.release(old)
	t.values[key] = v
	for t.awaiting[key] != nil {
		t.wakeFirst(key)
	}
	return nil
}

func (t *table) append(key string, data []byte) error {
	old := t.values[key].bytes()
	if err := checkLength("a value", uint64(len(old)+len(data)), maxValue); err != nil {
		return err
	}
	return t.set(key, slices.Concat(old, data))
}

// compareSet takes an absent key for an empty one.
func (t *table) compareSet(key string, expected, desired []byte) error {
	if bytes.Equal(t.values[key].bytes(), expected) {
		return t.set(key, desired)
	}
	return nil
}

func (t *table) add(key string, delta int64) (total int64, err error) {
	if v := t.values[key]; v != nil {
		if total, err = strconv.ParseInt(string(v.data[:min(len(v.data), 64)]), 10, 64); err != nil {
			return 0, fmt.Errorf("cannot add to %q, which holds no number", key)
		}
	}
	total += delta
	return total, t.set(key, strconv.AppendInt(nil, total, 10))
}

func (t *table) delete(key string) bool {
	v := t.values[key]
	if v != nil {
		delete(t.values, key)
		t.room.give(cost(len(key)))
		t.release(v)
	}
	return v != nil
}

func (t *table) push(key string, data []byte) error {
	v, err := t.admit(key, len(t.queues[key]) == 0, data)
	if err == nil {
		t.queues[key] = append(t.queues[key], v)
		t.offer(key)
	}
	return err
}

// pop returns a queue's first value, which the caller must release, and the length that the queue had.
func (t *table) pop(key string) (first *value, length int) {
	queue := t.queues[key]
	if len(queue) == 0 {
		return nil, 0
	}
	first, queue[0] = queue[0], nil
	if t.queues[key] = queue[1:]; len(queue) == 1 {
		delete(t.queues, key)
		t.room.give(cost(len(key)))
	}
	return first, len(queue)
}
