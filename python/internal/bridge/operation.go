package bridge

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
)

// operations is filled while packages are initialized, and only read afterwards.
var operations = map[string]func(call *Call, args []byte) (any, error){}

// Bytes is a result that Python receives as it is. Any other is sent as JSON.
type Bytes []byte

// Later is the result of a quick operation that has to wait after all. It runs on a goroutine of its own.
type Later func() (any, error)

// Define adds an operation, from an init function. It runs on a goroutine of its
// own, and must return soon after call.Ctx has ended. Python keeps the memory that
// it was given alive until then, so it must not return while that is still in use.
func Define[Args any](name string, run func(call *Call, args Args) (any, error)) {
	DefineQuick(name, func(call *Call, args Args) (any, error) {
		return Later(func() (any, error) { return run(call, args) }), nil
	})
}

// DefineQuick adds an operation that runs on Python's own thread, which saves two wake-ups
// and keeps one thread's calls in order. It must not block, but may return a [Later].
func DefineQuick[Args any](name string, run func(call *Call, args Args) (any, error)) {
	if operations[name] != nil {
		panic("bridge: two operations are named " + name)
	}
	operations[name] = func(call *Call, encoded []byte) (any, error) {
		var args Args
		decoder := json.NewDecoder(bytes.NewReader(encoded))
		decoder.DisallowUnknownFields()
		err := decoder.Decode(&args)
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, Invalidf("%s must be %s; got %s", wrong.Field, inPython(wrong.Type), wrong.Value)
		} else if errors.Is(err, ErrClosed) {
			return nil, err
		} else if err != nil {
			return nil, Invalidf("%w", err)
		}
		return run(call, args)
	}
}

func inPython(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.Bool:
		return "True or False"
	case kind == reflect.String:
		return "a str"
	case kind == reflect.Slice:
		return "a list"
	case kind == reflect.Map, kind == reflect.Struct:
		return "a dict"
	case kind >= reflect.Int && kind <= reflect.Int64:
		return fmt.Sprintf("an int of at most %d bits", t.Bits())
	case kind >= reflect.Uint && kind <= reflect.Uintptr:
		return fmt.Sprintf("an int of at most %d bits that is not negative", t.Bits())
	default:
		return "a number"
	}
}
