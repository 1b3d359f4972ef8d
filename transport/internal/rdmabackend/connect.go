package rdmabackend

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"go.uber.org/zap"

	"github.com/muster/muster/transport/internal/core"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/rails"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/route"
)

func (b *backend) Connect(ctx context.Context, peer core.Peer, exchange core.Exchange) (core.Path, error) {
	if peer.Encrypted() {
		return nil, fmt.Errorf("%w: rdma would send bytes in the clear, and one end set Encrypt", core.ErrUnsuited)
	}
	mine, unusable := b.offers()
	if len(mine) == 0 {
		return nil, fmt.Errorf("no usable RDMA port: %s", joined(unusable))
	}
	theirs, err := swap(exchange, hello{NICs: len(b.nics), Ports: mine})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(theirs.Ports, func(p route.Port) bool { return p.NIC < 0 || p.NIC >= theirs.NICs }) {
		return nil, errors.New("the peer offers a malformed port")
	}
	s := &survey{
		path:       &path{backend: b, peer: peer, peerNICs: theirs.NICs, answering: map[int]answering{}},
		exchange:   exchange,
		candidates: route.Candidates(mine, theirs.Ports, familyOf(peer)),
		failed:     map[route.Route]error{},
	}
	if len(s.candidates) == 0 {
		return nil, fmt.Errorf("the two ends share no kind of address: this one has %s and that one %s; give them one IP version, or the same kind of GID index",
			route.Describe(mine), route.Describe(theirs.Ports))
	}
	if err := s.run(ctx); err != nil {
		closeAll(s.working)
		s.path.Close()
		return nil, err
	}
	for _, why := range append(unusable, s.failures()...) {
		peer.Note(fmt.Sprintf("rdma goes without a route: %v", why))
	}
	conns := make([]rails.Conn, len(s.working))
	for i, c := range s.working {
		conns[i] = c
		b.log.Debug("rdma rail", zap.Stringer("route", c.Route), zap.Int("mtu", c.Route.MTU))
	}
	s.path.rails = rails.Start(conns, peer.Silence(), peer.Note)
	return s.path, nil
}

// familyOf returns the IP version of a link's own connection, which is known to be set up.
func familyOf(peer core.Peer) route.Family {
	local, _ := peer.Addresses()
	if address, ok := local.(*net.TCPAddr); ok && address.IP.To4() == nil {
		return route.IPv6
	}
	return route.IPv4
}
