// Package head is a head process: the ledger in raft, the client's services,
// and, while it leads, the leader's actors.
package head

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/muster/muster/cluster"
	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/datadir"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

// blobLimit is how much of shipped binaries and folders a head keeps, beyond those in use.
const blobLimit = 10 << 30

// ErrNotAmongPeers reports a list of heads that lacks the one that was given it.
var ErrNotAmongPeers = errors.New("--peers does not list this head")

// Config describes a head. Addresses are as mux.ParseAddress returns them.
type Config struct {
	Listen    string
	Advertise string
	// Peers lists all heads, this one included. It is empty for a lone head.
	Peers   []string
	DataDir string
	Token   string
	Timing  timing.Timing
	Network mux.Network
	Log     *zap.Logger
	// SnapshotEvery is how many entries bring a snapshot. Zero leaves raft's default.
	SnapshotEvery uint64
	// Listening, if set, is called once the head accepts connections.
	Listening func()
}

type head struct {
	Config
	address string
	dialer  mux.Dialer
	ledger  *ledger.Ledger
	raft    *raft.Raft
	gossip  *cluster.Gossip
	system  *link.System
	// term is nil unless this head leads.
	term atomic.Pointer[term]
	// commits is held for reading by each commit, since raft never answers one that is under way when it shuts down.
	commits sync.RWMutex
	closed  bool
}

// Run is a head until ctx ends, which gives nil, or until it fails.
func Run(ctx context.Context, config Config) error {
	keys, err := auth.NewKeys([]byte(config.Token))
	if err != nil {
		return fmt.Errorf("bad token: %w", err)
	}
	h := &head{Config: config, dialer: mux.Dialer{Network: config.Network, Keys: keys}, ledger: ledger.New()}
	life, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if err := h.run(life, fail); err != nil || ctx.Err() != nil {
		return err
	}
	return context.Cause(life)
}

func (h *head) run(ctx context.Context, fail context.CancelCauseFunc) error {
	dir, err := datadir.Open(h.DataDir, "head", ledger.Format)
	if err != nil {
		return err
	}
	defer dir.Close()
	blobs, err := blob.OpenStore(dir.Path("blobs"), blobLimit, func(hash string) (used bool) {
		h.ledger.View(func(s *ledger.State) { used = s.Ships(hash) })
		return used
	})
	if err != nil {
		return err
	}

	socket, packets, err := h.Network.Listen(h.Listen)
	if err != nil {
		return err
	}
	defer packets.Close()
	port := mux.Serve(socket, h.dialer.Keys, h.Log, mux.Gossip, mux.Raft, mux.RPC, mux.Link)
	defer port.Close()
	if h.address, err = h.ownAddress(ctx, socket.Addr()); err != nil {
		return err
	}

	closeRaft, err := h.openRaft(dir, port.Listener(mux.Raft), fail)
	if err != nil {
		return err
	}
	defer closeRaft()
	h.gossip, err = cluster.Start(ctx, cluster.Config{
		Self:    cluster.Member{Name: "head", Generation: cluster.NewGeneration(), Address: h.address, Head: true},
		Streams: port.Listener(mux.Gossip), Packets: packets, Dialer: h.dialer, Probe: h.Timing.Probe, Log: h.Log,
	})
	if err != nil {
		return err
	}
	defer h.gossip.Close()

	h.system = link.NewSystem(h.Log, h.Timing.Link)
	defer h.system.Close()
	h.system.Serve(port.Listener(mux.Link))
	defer port.Listener(mux.Link).Close()

	server := mux.NewServer(grpc.UnaryInterceptor(h.unary), grpc.StreamInterceptor(h.stream))
	pb.RegisterHeadServer(server, service{head: h})
	pb.RegisterBlobsServer(server, blobService{store: blobs})

	h.Log.Info("head is listening", zap.String("address", h.address), zap.String("data", dir.Path()))
	var running sync.WaitGroup
	running.Go(func() { _ = server.Serve(port.Listener(mux.RPC)) }) // It ends only by Stop.
	running.Go(func() { h.followElections(ctx) })
	running.Go(func() { h.meetPeers(ctx) })
	if h.Listening != nil {
		h.Listening()
	}

	<-ctx.Done()
	closeRaft() // First, since it ends the commits that actors and handlers wait for.
	server.Stop()
	running.Wait()
	return nil
}

// heads returns the addresses of all heads.
func (h *head) heads() []string {
	if len(h.Peers) == 0 {
		return []string{h.address}
	}
	return h.Peers
}

// ownAddress returns what others dial. With peers, it is this head's entry among them.
func (h *head) ownAddress(ctx context.Context, bound net.Addr) (string, error) {
	local, err := net.InterfaceAddrs()
	if err != nil {
		return "", err
	}
	address, err := mux.Advertised(h.Advertise, h.Listen, bound, func() (string, error) {
		if host, ok := mux.FirstHost(local); ok {
			return host, nil
		}
		return "", errors.New("no interface has an address")
	})
	if err != nil || len(h.Peers) == 0 || slices.Contains(h.Peers, address) {
		return address, err
	}
	own := bound.(*net.TCPAddr)
	isOwn := func(ip net.IP) bool {
		return ip.Equal(own.IP) || own.IP.IsUnspecified() && slices.ContainsFunc(local, func(a net.Addr) bool {
			network, ok := a.(*net.IPNet)
			return ok && network.IP.Equal(ip)
		})
	}
	for _, peer := range h.Peers {
		ips, _ := net.DefaultResolver.LookupIP(ctx, "ip", mux.Host(peer)) // Another head's name need not resolve yet.
		if peer == net.JoinHostPort(mux.Host(peer), fmt.Sprint(own.Port)) && slices.ContainsFunc(ips, isOwn) {
			return peer, nil
		}
	}
	return "", fmt.Errorf("%w (%s): add it, or give --advertise the address by which it is listed", ErrNotAmongPeers, address)
}

// meetPeers keeps the heads in one gossip cluster, so that a node that joins one finds them all.
func (h *head) meetPeers(ctx context.Context) {
	for len(h.Peers) > 1 {
		members := h.gossip.Members()
		for _, peer := range h.Peers {
			if slices.ContainsFunc(members, func(m cluster.Member) bool { return m.Address == peer }) {
				continue
			}
			if err := h.gossip.Join(ctx, peer); errors.Is(err, auth.ErrWrongToken) {
				h.Log.Error("cannot join another head", zap.Error(err))
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(5 * h.Timing.Probe):
		}
	}
}

// refuses reports whether the machine at address says that nothing listens there.
func (h *head) refuses(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, h.Timing.Silence)
	defer cancel()
	conn, err := h.Network.Dial(ctx, address)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
