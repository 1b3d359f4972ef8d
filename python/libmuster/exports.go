package main

// #include <stdint.h>
import "C"

import (
	"bytes"
	"time"
	"unsafe"

	"github.com/muster/muster/python/internal/bridge"
)

// These are the functions of package bridge, and muster/_native.py is their only caller.
// Memory that they are given stays Python's, and is not used after they return.

func borrow(start *C.char, size C.int64_t) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(start)), size)
}

// MusterCall starts a call, and is then MusterAwait.
//
//export MusterCall
func MusterCall(id, scope C.uint64_t, text *C.char, textSize C.int64_t, payload *C.char, payloadSize C.int64_t,
	timeout, patience C.double, reply *C.char, room C.int64_t,
) C.int64_t {
	bridge.Start(bridge.Request{
		ID: uint64(id), Text: borrow(text, textSize), Payload: bytes.Clone(borrow(payload, payloadSize)),
		Timeout: float64(timeout), Scope: bridge.Handle(scope),
	})
	return MusterAwait(id, patience, reply, room)
}

// MusterAwait returns the size of the reply, and copies it if there is room. It returns 0 if the call still runs after patience seconds.
//
//export MusterAwait
func MusterAwait(id C.uint64_t, patience C.double, reply *C.char, room C.int64_t) C.int64_t {
	whole := bridge.Await(uint64(id), time.Duration(patience*C.double(time.Second)))
	if len(whole) <= int(room) {
		copy(borrow(reply, room), whole)
	}
	return C.int64_t(len(whole))
}

//export MusterCancel
func MusterCancel(id C.uint64_t) { bridge.Cancel(uint64(id)) }

//export MusterWatch
func MusterWatch(id C.uint64_t) { bridge.Watch(uint64(id)) }

//export MusterForget
func MusterForget(id C.uint64_t, taken C.int) { bridge.Forget(uint64(id), taken != 0) }

//export MusterDrop
func MusterDrop(handle C.uint64_t) { bridge.Handle(handle).Drop() }
