package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/timing"
)

// A Client uses a store, which a [Server] or torch may host. Its keys are those of torch's TCPStore.
//
// It is safe for concurrent use, and a call that waits holds up no other. A call that
// returns nil has taken effect. One whose context ends may have, and leaves the client usable.
// A key has at most 8 KiB with its prefixes, a value 8 MiB, and a call 131,072 keys.
type Client struct {
	pool   *pool
	prefix string
}

// Dial connects to the store at HOST:PORT. Its host may start later, so Dial tries until ctx ends.
func Dial(ctx context.Context, address string) (*Client, error) {
	host, port, _ := net.SplitHostPort(address)
	if number, _ := strconv.ParseUint(port, 10, 32); host == "" || number == 0 || number > math.MaxUint16 {
		return nil, fmt.Errorf("dial the store at %q: write HOST:PORT, such as 10.0.0.1:29500 or [fd00::1]:29500", address)
	}
	p := newPool(address)
	var last error
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		c, err := p.take(ctx)
		if err == nil {
			p.put(c, true)
			return &Client{pool: p, prefix: "/"}, nil
		}
		if failure, ok := errors.AsType[*net.OpError](err); ctx.Err() == nil && broken(err) && (!ok || failure.Op != "dial") {
			last = errors.New("it hangs up, as it does on a host that it does not allow")
		} else if last == nil || ctx.Err() == nil && !errors.Is(err, context.DeadlineExceeded) {
			last = err
		}
		if !timing.Pause(ctx, pause) {
			p.close()
			return nil, fmt.Errorf("dial the store at %s: %w; the last try: %w", address, context.Cause(ctx), last)
		}
	}
}

// Close ends the calls in progress, also those of the clients that share its connections through [Client.WithPrefix].
func (c *Client) Close() error {
	c.pool.close()
	return nil
}

// WithPrefix returns a client that puts prefix and a slash before each key, as torch's PrefixStore does.
func (c *Client) WithPrefix(prefix string) *Client {
	return &Client{pool: c.pool, prefix: c.prefix + prefix + "/"}
}

// Join counts this rank as present. Call it once: a torch process that hosts a store
// with a world size does not go on until so many have joined.
func (c *Client) Join(ctx context.Context) error {
	_, err := (&Client{pool: c.pool}).Add(ctx, "init/", 1)
	return err
}

// Set stores a value.
func (c *Client) Set(ctx context.Context, key string, value []byte) error {
	return c.call(ctx, "set", c.request(opSet, key, value), (*conn).confirm)
}

// MultiSet stores several values at once.
func (c *Client) MultiSet(ctx context.Context, values map[string][]byte) error {
	keys := slices.Sorted(maps.Keys(values))
	r := c.list(opMultiSet, keys)
	for _, key := range keys {
		r.values = append(r.values, values[key])
	}
	return c.call(ctx, "set", r, (*conn).confirm)
}

// Append adds to the end of a value, which is empty if the key is absent.
func (c *Client) Append(ctx context.Context, key string, value []byte) error {
	return c.call(ctx, "append to", c.request(opAppend, key, value), (*conn).confirm)
}

// CompareSet stores desired if the key holds expected, or is absent and expected is empty. It
// returns what the key then holds. As in torch, a key that stays absent gives expected.
func (c *Client) CompareSet(ctx context.Context, key string, expected, desired []byte) ([]byte, error) {
	return query(ctx, c, "compare and set", c.request(opCompareSet, key, expected, desired), (*decoder).value)
}

// Add adds to a counter, and returns the total. A counter is decimal text, and 0 if it is absent.
func (c *Client) Add(ctx context.Context, key string, delta int64) (int64, error) {
	r := c.request(opAdd, key)
	r.number = delta
	return query(ctx, c, "add to", r, (*decoder).i64)
}

// Get waits for a key, and returns its value.
func (c *Client) Get(ctx context.Context, key string) ([]byte, error) {
	values, err := c.get(ctx, c.request(opGet, key))
	if err != nil {
		return nil, err
	}
	return values[0], nil
}

// MultiGet waits for all of the keys, and returns their values in the same order.
func (c *Client) MultiGet(ctx context.Context, keys ...string) ([][]byte, error) {
	return c.get(ctx, c.list(opMultiGet, keys))
}

func (c *Client) get(ctx context.Context, get request) ([][]byte, error) {
	values := make([][]byte, len(get.keys))
	err := c.call(ctx, "get", request{op: opWait, keys: get.keys}, func(conn *conn, wait request) error {
		if err := conn.wait(wait); err != nil {
			return err
		}
		return conn.ask(get, func(d *decoder) {
			for i := range values {
				values[i] = d.value()
			}
		})
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

// Check reports whether all of the keys are present. A queue is present while it has an item.
func (c *Client) Check(ctx context.Context, keys ...string) (bool, error) {
	return query(ctx, c, "check", c.list(opCheck, keys), func(d *decoder) bool { return d.u8() == ready })
}

// Wait waits until all of the keys are present.
func (c *Client) Wait(ctx context.Context, keys ...string) error {
	return c.call(ctx, "wait for", c.list(opWait, keys), (*conn).wait)
}

// Barrier adds 1 to a counter, and waits until that has reached size. The counter is never
// reset or rolled back, so each barrier needs a key of its own. torch hosts barriers from 2.12.
func (c *Client) Barrier(ctx context.Context, key string, size int) error {
	r := c.request(opBarrier, key)
	r.number = int64(size)
	return c.call(ctx, "wait at the barrier", r, (*conn).wait)
}

// Delete removes a key, and reports whether it was present.
func (c *Client) Delete(ctx context.Context, key string) (bool, error) {
	return query(ctx, c, "delete", c.request(opDelete, key), func(d *decoder) bool { return d.i64() == 1 })
}

// NumKeys counts the keys of the whole store, whatever their prefix.
func (c *Client) NumKeys(ctx context.Context) (int, error) {
	return query(ctx, c, "count the keys", request{op: opNumKeys}, count)
}

// Keys returns the keys that have the client's prefix, without it, sorted. torch lists keys from 2.10.
func (c *Client) Keys(ctx context.Context) (keys []string, err error) {
	all, err := query(ctx, c, "list the keys", request{op: opListKeys}, func(d *decoder) []string { return d.keys(math.MaxInt32) })
	for _, key := range all {
		if key, ok := strings.CutPrefix(key, c.prefix); ok {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys, err
}

// Push adds an item to a queue. Queues are apart from the keys. torch hosts them from 2.8, with libuv.
func (c *Client) Push(ctx context.Context, queue string, item []byte) error {
	return c.call(ctx, "push to", c.request(opQueuePush, queue, item), (*conn).confirm)
}

// Pop waits for the first item of a queue, and removes it.
func (c *Client) Pop(ctx context.Context, queue string) (item []byte, err error) {
	pop := c.request(opQueuePop, queue)
	err = c.call(ctx, "pop from", request{op: opWait, keys: pop.keys}, func(conn *conn, wait request) (err error) {
		for found := false; !found && err == nil; { // Another may take the item between the wait and the pop.
			if err = conn.wait(wait); err == nil {
				err = conn.ask(pop, func(d *decoder) {
					if found = d.i64() > 0; found {
						item = d.value()
					}
				})
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return item, nil
}

// QueueLen counts the items of a queue.
func (c *Client) QueueLen(ctx context.Context, queue string) (int, error) {
	return query(ctx, c, "measure", c.request(opQueueLen, queue), count)
}

func count(d *decoder) int { return int(d.i64()) }

func (c *Client) request(op op, key string, values ...[]byte) request {
	return request{op: op, keys: []string{c.prefix + key}, values: values}
}

func (c *Client) list(op op, keys []string) request {
	r := request{op: op}
	for _, key := range keys {
		r.keys = append(r.keys, c.prefix+key)
	}
	return r
}

func query[T any](ctx context.Context, c *Client, verb string, r request, read func(*decoder) T) (result T, err error) {
	var got T
	err = c.call(ctx, verb, r, func(conn *conn, r request) error { return conn.ask(r, func(d *decoder) { got = read(d) }) })
	if err != nil {
		return result, err
	}
	return got, nil
}

func (c *Client) call(ctx context.Context, verb string, r request, exchange func(*conn, request) error) error {
	err := r.check()
	if err == nil {
		err = c.pool.use(ctx, r.op == opWait || r.op == opBarrier, func(conn *conn) error { return exchange(conn, r) })
	}
	if err == nil {
		return nil
	}
	if len(r.keys) > 0 {
		verb += fmt.Sprintf(" %.200q", r.keys[0])
	}
	if len(r.keys) > 1 {
		verb += fmt.Sprintf(" and %d more", len(r.keys)-1)
	}
	return fmt.Errorf("%s in the store at %s: %w", verb, c.pool.address, err)
}
