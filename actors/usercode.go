package actors

import (
	"fmt"
	"math"
	"runtime/debug"

	"github.com/muster/muster/internal/link/calls"
)

// oneGoroutine is the dispatcher of a worker actor. protoactor's own moves an actor between goroutines,
// which would undo a constructor's runtime.LockOSThread, and never recovers from a runtime.Goexit, as t.Fatal makes.
type oneGoroutine struct {
	// turns has room for the one that a mailbox may schedule while the last is returning.
	turns chan func()
	ended chan struct{}
}

func startOneGoroutine() oneGoroutine {
	g := oneGoroutine{make(chan func(), 1), make(chan struct{})}
	go g.serve(func() {})
	return g
}

func (g oneGoroutine) Schedule(turn func()) {
	select {
	case g.turns <- turn:
	case <-g.ended:
	}
}

// Throughput is unlimited, since the actor has the goroutine to itself.
func (oneGoroutine) Throughput() int { return math.MaxInt }

// serve hands a turn that the user's code has cut short to a new goroutine, which goes on with the next message.
func (g oneGoroutine) serve(turn func()) {
	defer func() {
		if turn != nil {
			go g.serve(turn)
		}
	}()
	for turn != nil {
		turn()
		select {
		case turn = <-g.turns:
		case <-g.ended:
			turn = nil
		}
	}
}

func (g oneGoroutine) end() { close(g.ended) }

// guard runs the user's code, and passes on how it ended. A panic or an exit of the goroutine becomes a
// *calls.PanicError. After an exit guard does not return, so whatever must follow belongs in then.
func guard(code func() error, then func(error)) {
	var err error
	returned := false
	defer func() {
		if value := recover(); value != nil {
			err = &calls.PanicError{Value: fmt.Sprint(value), Stack: string(debug.Stack())}
		} else if !returned {
			err = &calls.PanicError{Value: "runtime.Goexit was called", Stack: string(debug.Stack())}
		}
		then(err)
	}()
	err, returned = code(), true
}
