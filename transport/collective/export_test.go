package collective

import "github.com/muster/muster/transport"

const (
	MaxSmall    = maxSmall
	MaxChunk    = maxChunk
	PeerService = peerService
)

var ChildrenOf, ParentOf = childrenOf, parentOf

// Probed reports whether a rank has passed on a probe from an origin.
func Probed(of transport.Group, origin int) bool {
	g := of.(*group)
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.probed[origin] > 0
}
