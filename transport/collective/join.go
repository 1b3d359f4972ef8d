package collective

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/machine"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
	"github.com/muster/muster/transport/store"
)

// Config describes one rank of a group that forms outside a cluster. It needs Master, Size and Key.
type Config struct {
	// Master is the host:port of the store through which the ranks meet.
	Master string
	// HostStore has this rank host that store, on exactly that address, until it closes the
	// group. Any one rank may. Otherwise a node, torch or [store.Listen] must host it.
	// A store has no credentials, so unless Master is on loopback, give Hosts or StoreAllow too.
	HostStore bool
	// Address is where the other ranks reach this one: a host, or a host:port. The default
	// is this machine's entry in Hosts, or without those its address on the route to Master.
	Address string
	// Hosts lists the group's machines, by address or name.
	Hosts []string
	// StoreAllow lists the networks that a store on this rank accepts, beside Hosts and its own address.
	StoreAllow []netip.Prefix

	Rank, Size int
	// Key is the secret that all ranks share, of at least 32 bytes.
	Key []byte
	// Name keeps apart the groups that form through one store at the same time. It may be empty.
	Name string

	// Timeout, if set, bounds the forming and each call, as their contexts do.
	Timeout time.Duration
	// Silence is how long a rank's process may be silent before it counts as lost. A rank that is
	// only busy is never silent. The default is 5 s.
	Silence time.Duration
	// Options choose the back ends. By default each link takes the best that both of its ends have.
	Options auto.Options
	// Encrypt keeps the links in TLS.
	Encrypt bool
	// Logger is told why a better back end was passed over. It may be nil.
	Logger *zap.Logger
}

// Join forms a group through a store. It returns once every rank has called it, in any
// order; ctx bounds only that. A store and a name may be used again for a later group.
func Join(ctx context.Context, config Config) (transport.Group, error) {
	roster := Roster{Name: config.Name, Rank: config.Rank, Size: config.Size, Timeout: config.Timeout}
	g, err := config.join(ctx, roster)
	if err != nil {
		return nil, roster.explain(err)
	}
	return g, nil
}

func (c Config) join(ctx context.Context, roster Roster) (g *group, err error) {
	if err := roster.check(); err != nil {
		return nil, err
	}
	ctx, cancel := roster.bound(ctx)
	defer cancel()
	master, err := c.resolveMaster(ctx)
	if err != nil {
		return nil, err
	}
	listen, err := c.ownAddress(ctx, master)
	if err != nil {
		return nil, err
	}
	closeStore := func() {}
	if c.HostStore {
		server, err := c.hostStore(ctx, master)
		if err != nil {
			return nil, err
		}
		closeStore = func() { server.Close() }
	}
	defer func() {
		if err != nil {
			closeStore()
		} else {
			g.afterClose = closeStore
		}
	}()

	host, _ := os.Hostname() // The process id alone still helps.
	endpoint, err := auto.Open(transport.Config{
		Listen: listen, Name: fmt.Sprintf("process %d on %s", os.Getpid(), host),
		Key: c.Key, Encrypt: c.Encrypt, Silence: c.Silence, Logger: c.Logger,
	}, c.Options)
	if err != nil {
		return nil, err
	}
	return meetAt(ctx, c.Master, endpoint, roster)
}

func (c Config) resolveMaster(ctx context.Context) (netip.AddrPort, error) {
	host, portText, err := net.SplitHostPort(c.Master)
	port, badPort := strconv.ParseUint(portText, 10, 16)
	if err != nil || badPort != nil || port == 0 || host == "" {
		return netip.AddrPort{}, fmt.Errorf("bad Master %q: want host:port, or [host]:port for IPv6, with a port from 1 to 65535", c.Master)
	}
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("bad Master %q: %w", c.Master, err)
	}
	return netip.AddrPortFrom(addresses[0].Unmap(), uint16(port)), nil
}

// ownAddress returns the host:port to listen on.
func (c Config) ownAddress(ctx context.Context, master netip.AddrPort) (string, error) {
	switch _, _, err := net.SplitHostPort(c.Address); {
	case err == nil:
		return c.Address, nil
	case c.Address != "":
		return net.JoinHostPort(strings.Trim(c.Address, "[]"), "0"), nil
	case len(c.Hosts) > 0:
		own, err := machine.OwnAddr(ctx, c.Hosts)
		return netip.AddrPortFrom(own, 0).String(), err
	}
	route, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(master)) // It sends nothing.
	if err != nil {
		return "", fmt.Errorf("find this machine's address; set Address or Hosts: %w", err)
	}
	defer route.Close()
	return netip.AddrPortFrom(route.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), 0).String(), nil
}

func (c Config) hostStore(ctx context.Context, master netip.AddrPort) (*store.Server, error) {
	allow := append([]netip.Prefix{only(master.Addr())}, c.StoreAllow...)
	if len(c.Hosts)+len(c.StoreAllow) == 0 {
		if !master.Addr().IsLoopback() {
			return nil, fmt.Errorf("a store at %s has no credentials, so say who may use it: list the group's machines in Hosts, or their networks in StoreAllow", master)
		}
		allow = append(allow, netip.MustParsePrefix("127.0.0.0/8")) // Connections to any of those come from 127.0.0.1.
	}
	for _, host := range c.Hosts {
		addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		if err != nil {
			return nil, fmt.Errorf("bad entry in Hosts: %w", err)
		}
		for _, address := range addresses {
			allow = append(allow, only(address.Unmap()))
		}
	}
	server, err := store.Listen(master.String(), store.Config{Allow: allow})
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("host the store; only one rank may, and only once it has closed an earlier group that did: %w", err)
	}
	return server, err
}

func only(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }
