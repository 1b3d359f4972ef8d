package contract

import (
	"context"
	"math/rand/v2"
	"net"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/mux"
)

// GossipConfig describes a member.
type GossipConfig struct {
	Self Member
	// Streams and Packets are the member's port. Gossip takes them over.
	Streams net.Listener
	Packets net.PacketConn
	Dialer  mux.Dialer
	// Probe is how often the member checks on another. A death is known after about ten of these.
	Probe time.Duration
	Log   *zap.Logger
}

// Member is one run of a head or node.
type Member struct {
	Name string
	// Generation tells a member from an earlier one of the same name.
	Generation uint64
	// Address is what others dial.
	Address string
	Head    bool
}

// NewGeneration returns the generation of a member that is starting. It is
// random, since a clock can repeat itself and a data folder can be copied.
func NewGeneration() uint64 { return rand.Uint64() }

// Membership is what a leader asks of gossip. A simulation can answer in its place.
type Membership interface {
	// Gone reports whether the member was once heard of, and has since left or
	// been judged dead. It is false for one that was never heard of.
	Gone(name string, generation uint64) bool
	// Knows reports whether the member has been heard of, and is not gone.
	Knows(name string, generation uint64) bool
}

// Gossip is a running member. It is safe for concurrent use.
type Gossip interface {
	Membership
	// Join exchanges members with the one at address. A member with another token gives auth.ErrWrongToken.
	Join(ctx context.Context, address string) error
	// Members returns those that are not known to be gone, this one included.
	Members() []Member
	// Leave tells the others that this member is going, and waits up to patience for the word to get out.
	Leave(patience time.Duration)
	// Close stops the member without a word.
	Close() error
}
