package rdmabackend

import (
	"fmt"

	"github.com/fxamacker/cbor/v2"

	"github.com/muster/muster/transport/internal/core"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/route"
)

// What the two ends say to each other is CBOR, with fields known by their names.
// A later release may add to these types and those inside them, but not rename.

// A hello opens Connect.
type hello struct {
	NICs  int
	Ports []route.Port
}

// A proposal opens a round of a survey. It asks for more connections, and says which earlier ones are kept.
type proposal struct {
	Dials []dial
	Keep  []int
}

// An identity tells one connection of a link's direction from the others.
type identity struct {
	Rail       int
	Generation uint64
}

// A dial asks for the other end of a connection, in place of any earlier one of its rail.
type dial struct {
	identity
	Route   route.Route
	QP, PSN uint32
}

// An acceptance answers a dial with a queue pair and memory to probe, or with why not.
type acceptance struct {
	QP       uint32
	Probe    uint64
	ProbeKey uint32
	Refusal  string
}

// A question is what a rail asks once the link stands. One field is set.
type question struct {
	// Port is answered with a route.Port, Dial with an acceptance, and Fence with nothing.
	Port  *route.Place
	Dial  *dial
	Fence *identity
}

func encode(message any) []byte {
	data, err := cbor.Marshal(message)
	if err != nil {
		panic(err) // Every message is plain data.
	}
	return data
}

func decode[T any](data []byte) (message T, err error) {
	if err := cbor.Unmarshal(data, &message); err != nil {
		return message, fmt.Errorf("a malformed rdma message from the peer: %w", err)
	}
	return message, nil
}

func swap[T any](exchange core.Exchange, mine T) (theirs T, err error) {
	data, err := exchange(encode(mine))
	if err != nil {
		return theirs, err
	}
	return decode[T](data)
}
