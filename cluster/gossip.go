package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/observe/logging"
	"github.com/muster/muster/internal/pb"
)

// gossip is a contract.Gossip.
type gossip struct {
	list      *memberlist.Memberlist
	transport *transport
	table     *table
	// ending keeps Leave and Close apart, since memberlist panics at a Leave after its Shutdown.
	ending sync.Mutex
}

// Start runs a member that is alone until it joins others, or they join it.
func Start(ctx context.Context, config contract.GossipConfig) (contract.Gossip, error) {
	seal, err := newSeal(config.Dialer.Keys.Gossip())
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start gossip: %w", err), config.Streams.Close(), config.Packets.Close())
	}
	g := &gossip{transport: newTransport(config, seal), table: newTable()}
	if err := g.start(ctx, config); err != nil {
		return nil, errors.Join(fmt.Errorf("start gossip: %w", err), g.transport.Shutdown())
	}
	return g, nil
}

func (g *gossip) start(ctx context.Context, config contract.GossipConfig) error {
	addresses, err := resolve(ctx, config.Self.Address)
	if err != nil {
		return err
	}
	g.transport.advertiseOneOf(addresses)
	meta, err := proto.Marshal(&pb.MemberMeta{Head: config.Self.Head, Address: config.Self.Address})
	if err != nil {
		return err
	}
	if len(meta) > memberlist.MetaMaxSize { // memberlist would panic.
		return fmt.Errorf("the address %q is too long", config.Self.Address)
	}

	c := memberlist.DefaultLANConfig()
	c.Name = memberName(config.Self.Name, config.Self.Generation)
	c.Transport, c.Events, c.Delegate = g.transport, g.table, describer(meta)
	c.SecretKey = config.Dialer.Keys.Gossip()
	c.EnableCompression = false // It costs four times the idle CPU.
	c.ProbeInterval, c.ProbeTimeout, c.GossipInterval = config.Probe, config.Probe/2, config.Probe/3
	c.SuspicionMult, c.SuspicionMaxTimeoutMult = 3, 3
	// A member that doubts its own health probes more slowly, by up to this factor, and Close cannot end a probe.
	// The default of 8 guards against false verdicts, as the leader already does.
	c.AwarenessMaxMultiplier = 3
	c.TCPTimeout = 5 * time.Second
	c.Logger = logging.Bracketed(config.Log.Named("gossip"))
	g.list, err = memberlist.Create(c)
	return err
}

func (g *gossip) Join(ctx context.Context, address string) error {
	// Given a host name, memberlist would query DNS by itself, with no context.
	addresses, err := resolve(ctx, address)
	if err != nil {
		return err
	}
	return g.joinOneOf(ctx, addresses)
}

// joinOneOf tries the addresses of one member until it is reached.
func (g *gossip) joinOneOf(ctx context.Context, addresses []netip.AddrPort) (err error) {
	for _, address := range addresses {
		if err = g.exchange(ctx, address.String()); err == nil || errors.Is(err, auth.ErrWrongToken) {
			break
		}
	}
	return err
}

func (g *gossip) exchange(ctx context.Context, address string) error {
	// Dialling here keeps the error whole, where memberlist would keep its text.
	conn, err := g.transport.dialer.Dial(ctx, address, mux.Gossip)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if unused, _ := g.transport.prepared.Swap(address, conn); unused != nil {
		unused.(net.Conn).Close() // It is of a Join that runs beside this one, and will take conn.
	}
	if _, err := g.list.Join([]string{address}); err == nil {
		return nil
	} else if ctx.Err() != nil {
		return fmt.Errorf("%s did not exchange members: %w", address, context.Cause(ctx))
	}
	return fmt.Errorf("%s did not exchange members", address)
}

func (g *gossip) Members() []contract.Member { return g.table.members() }

func (g *gossip) Gone(name string, generation uint64) bool {
	return g.table.isGone(memberName(name, generation))
}

func (g *gossip) Knows(name string, generation uint64) bool {
	return g.table.isAlive(memberName(name, generation))
}

func (g *gossip) Leave(patience time.Duration) {
	g.ending.Lock()
	defer g.ending.Unlock()
	if g.transport.ctx.Err() == nil {
		// To memberlist, zero means for ever.
		_ = g.list.Leave(max(patience, 1)) // If it does not get out, they find out by probing.
	}
}

func (g *gossip) Close() error {
	g.ending.Lock()
	defer g.ending.Unlock()
	return g.list.Shutdown()
}

func resolve(ctx context.Context, address string) ([]netip.AddrPort, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, err
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	addresses := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		addresses[i] = netip.AddrPortFrom(ip.Unmap(), uint16(port))
	}
	return addresses, err
}

// describer is a memberlist.Delegate that only gives out the member's meta data.
type describer []byte

func (d describer) NodeMeta(int) []byte           { return d }
func (describer) NotifyMsg([]byte)                {}
func (describer) GetBroadcasts(int, int) [][]byte { return nil }
func (describer) LocalState(bool) []byte          { return nil }
func (describer) MergeRemoteState([]byte, bool)   {}
