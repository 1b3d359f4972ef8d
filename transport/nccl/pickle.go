package nccl

import (
	"bytes"
	"errors"
	"slices"

	"github.com/muster/muster/transport/nccl/internal/library"
)

// shortBytes is the pickle opcode SHORT_BINBYTES, and the length of an id.
const shortBytes = "C\x80"

// pickleID returns what Python would load as vLLM's ctypes structure ncclUniqueId:
// the call _ctypes._unpickle(ncclUniqueId, ({}, id)).
func pickleID(id library.ID) []byte {
	const before = "\x80\x03c_ctypes\n_unpickle\ncvllm.distributed.device_communicators.pynccl_wrapper\nncclUniqueId\n}" + shortBytes
	return slices.Concat([]byte(before), id[:], []byte("\x86\x86R."))
}

// pickledID finds the id in such a pickle, of protocol 3 or later, without running any of it.
// Between the class's name and the id lie only a few opcodes that build the tuple and note its parts.
func pickledID(pickle []byte) (id library.ID, err error) {
	const mostOpcodes = 16
	_, rest, _ := bytes.Cut(pickle, []byte("ncclUniqueId"))
	opcodes, rest, _ := bytes.Cut(rest, []byte(shortBytes))
	if len(opcodes) > mostOpcodes || len(rest) <= len(id) || len(rest) > len(id)+mostOpcodes || rest[len(rest)-1] != '.' {
		return id, errors.New("it is not a pickle of vLLM's ncclUniqueId")
	}
	return library.ID(rest), nil
}
