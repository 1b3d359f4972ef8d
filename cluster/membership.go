package cluster

import "math/rand/v2"

// Member is one run of a head or node.
type Member struct {
	Name string
	// Generation tells a member from an earlier one of the same name.
	Generation uint64
	// Address is what others dial.
	Address string
	Head    bool
}

// Membership is what a leader asks of gossip. A simulation can answer in its place.
type Membership interface {
	// Gone reports whether the member was once heard of, and has since left or
	// been judged dead. It is false for one that was never heard of.
	Gone(name string, generation uint64) bool
	// Knows reports whether the member has been heard of, and is not gone.
	Knows(name string, generation uint64) bool
}

// NewGeneration returns the generation of a member that is starting. It is
// random, since a clock can repeat itself and a data folder can be copied.
func NewGeneration() uint64 { return rand.Uint64() }
