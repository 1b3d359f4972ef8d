package bridge

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

// The first byte of a reply says what the rest is.
const (
	replyJSON  = 'j'
	replyBytes = 'b'
	replyError = 'e'
)

// calls holds each *Call by its id.
var calls sync.Map

// lastUnheard is the latest failure that nobody took. The death of one actor may end thousands of calls alike.
var lastUnheard atomic.Value

// A Call is one run of an operation.
type Call struct {
	// Ctx ends at Python's time-out, on Ctrl-C, and when the operation has returned.
	Ctx context.Context
	// Payload belongs to the operation.
	Payload []byte

	id     uint64
	cancel context.CancelFunc
	done   chan struct{}
	// reply and err are set when done is closed.
	reply []byte
	err   error

	mu sync.Mutex
	// made is what the call has given handles to.
	made                      []Handle
	ended, watched, abandoned bool
}

// A Request is a call as Python makes it.
type Request struct {
	ID uint64
	// Text is the operation's name, a space, and its arguments. It is read only during Start.
	Text    []byte
	Payload []byte
	// Timeout is in seconds. One below zero means none.
	Timeout float64
	// Scope, unless it is zero, is a handle to a context with which the call ends.
	Scope Handle
}

// Start begins a call. Every call must be given to [Forget] in the end.
func Start(r Request) {
	ctx := context.Background()
	if scope, err := Lookup[context.Context](r.Scope); err == nil {
		ctx = scope
	}
	call := &Call{Payload: r.Payload, id: r.ID, done: make(chan struct{})}
	if r.Timeout < 0 {
		call.Ctx, call.cancel = context.WithCancel(ctx)
	} else {
		call.Ctx, call.cancel = context.WithTimeout(ctx, Seconds(r.Timeout))
	}
	calls.Store(r.ID, call)
	call.run(func() (any, error) {
		name, args, _ := bytes.Cut(r.Text, []byte(" "))
		operation := operations[string(name)]
		if operation == nil {
			return nil, fmt.Errorf("the library has no operation %q; install the package again", name)
		}
		return operation(call, args)
	})
}

// Seconds converts one of Python's durations. One too long to count is a century.
func Seconds(seconds float64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(seconds, century) * float64(time.Second))
}

// run does not let a panic end the interpreter.
func (c *Call) run(step Later) {
	defer func() {
		if value := recover(); value != nil {
			c.finish(nil, fmt.Errorf("a bug in Muster: panic: %v\n%s", value, debug.Stack()))
		}
	}()
	result, err := step()
	if later, ok := result.(Later); ok && err == nil {
		go c.run(later)
		return
	}
	c.finish(result, err)
}

func (c *Call) finish(result any, err error) {
	if raw, ok := result.(Bytes); ok && err == nil {
		c.reply = append(append(make([]byte, 0, 1+len(raw)), replyBytes), raw...)
	} else if err == nil {
		var encoded []byte
		encoded, err = json.Marshal(result)
		c.reply = append([]byte{replyJSON}, encoded...)
	}
	if c.err = err; err != nil {
		c.reply = append([]byte{replyError}, describe(err)...)
		c.closeMade()
	}
	c.cancel()
	close(c.done)

	c.mu.Lock()
	c.ended = true
	watched, abandoned := c.watched, c.abandoned
	c.mu.Unlock()
	if watched {
		finished.add(c.id)
	}
	if abandoned {
		c.discard()
	}
}

func find(id uint64) *Call {
	found, _ := calls.Load(id)
	call, _ := found.(*Call)
	return call
}

// Await returns a call's reply, or nil if it does not end within patience.
func Await(id uint64, patience time.Duration) []byte {
	call := find(id)
	if call == nil {
		return append([]byte{replyError}, describe(context.Canceled)...)
	}
	select {
	case <-call.done:
		return call.reply
	default:
	}
	if patience <= 0 {
		return nil
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-call.done:
		return call.reply
	case <-timer.C:
		return nil
	}
}

// Cancel asks a call to end. It still has a reply, which may be a success.
func Cancel(id uint64) {
	if call := find(id); call != nil {
		call.cancel()
	}
}

// Forget lets go of a call, which runs on if it has not ended. Unless Python has taken
// the reply, what the call opens is closed, and a failure is written to standard error.
func Forget(id uint64, taken bool) {
	found, _ := calls.LoadAndDelete(id)
	call, _ := found.(*Call)
	if call == nil || taken {
		return
	}
	call.mu.Lock()
	call.abandoned = true
	ended := call.ended
	call.mu.Unlock()
	if ended {
		call.discard()
	}
}

func (c *Call) discard() {
	if c.err == nil {
		go c.closeMade() // Forget must not block.
	} else if kind, _ := classify(c.err); kind != Cancelled && kind != Closed && lastUnheard.Swap(c.err.Error()) != c.err.Error() {
		fmt.Fprintln(os.Stderr, "muster: a call that nobody waited for has failed:", c.err)
	}
}

func (c *Call) closeMade() {
	c.mu.Lock()
	made := c.made
	c.made = nil
	c.mu.Unlock()
	for i := range made {
		_ = made[len(made)-1-i].Close() // Nobody is left to tell.
	}
}
