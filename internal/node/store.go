package node

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/link/calls"
	"github.com/muster/muster/internal/machine/ports"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/transport/store"
)

// loggedRefusals bounds what one store adds to the node's log. Clients that are refused try again.
const loggedRefusals = 10

// hostedStore is an contract.Store. It has a server, or a port that is kept for rank 0, or neither if it failed.
type hostedStore struct {
	address *pb.Store
	server  *store.Server
	port    *ports.Port
}

func (n *node) openStore(order *pb.StoreOrder) contract.Store {
	s := &hostedStore{address: &pb.Store{Host: mux.Host(n.self.Address)}}
	var err error
	if order.Host == pb.Program_RANK0 {
		if s.port, err = ports.Keep(mux.Host(n.Listen), n.WorkerPorts); err == nil {
			s.address.Port = uint32(s.port.Number())
		}
	} else if s.server, err = n.serveStore(order); err == nil {
		s.address.Port = uint32(s.server.Addr().Port())
	}
	if err != nil {
		problem := fmt.Sprintf("node %s cannot open the rendezvous store: %v; a role that needs no store can set store: none", n.Name, err)
		s.address = &pb.Store{Error: calls.ValidText(problem)}
	}
	return s
}

func (n *node) serveStore(order *pb.StoreOrder) (*store.Server, error) {
	listener, err := ports.Listen(mux.Host(n.Listen), n.WorkerPorts)
	if err != nil {
		return nil, err
	}
	var refusals atomic.Int64
	return store.Serve(listener, store.Config{Allow: allowed(order), Refused: func(client netip.AddrPort, reason error) {
		if refusals.Add(1) <= loggedRefusals {
			n.Log.Warn("a store hung up on a client; it accepts only its job's nodes and store_allow",
				zap.String("group", order.Id.Group), zap.String("role", order.Id.Role), zap.Stringer("client", client), zap.Error(reason))
		}
	}})
}

func (s *hostedStore) Follow(order *pb.StoreOrder) *pb.Store {
	if s.server != nil {
		s.server.SetAllowed(allowed(order))
	}
	return s.address
}

func (s *hostedStore) Close() {
	if s.server != nil {
		s.server.Close()
	} else if s.port != nil {
		s.port.Release()
	}
}

func allowed(order *pb.StoreOrder) (hosts []netip.Prefix) {
	for _, text := range slices.Concat(strings.Fields(order.GroupHosts), order.Allow) {
		if address, err := netip.ParseAddr(text); err == nil {
			hosts = append(hosts, netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()))
		} else if network, err := netip.ParsePrefix(text); err == nil {
			hosts = append(hosts, network)
		}
	}
	return hosts
}
