// Package head is a head process: the ledger in raft, the client's services,
// and, while it leads, the leader's actors.
package head

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/muster/muster/cluster"
	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/datadir"
	"github.com/muster/muster/internal/diagnose/diagnosis"
	"github.com/muster/muster/internal/head/dashboard"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/link/express"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/observe/metrics"
	"github.com/muster/muster/internal/observe/web"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

// blobLimit is how much of shipped binaries and folders a head keeps, beyond those in use.
const blobLimit = 10 << 30

const blobDir = "blobs"

// ErrNotAmongPeers reports a list of heads that lacks the one that was given it.
var ErrNotAmongPeers = errors.New("--peers does not list this head")

// Config describes a head. Addresses are as mux.ParseAddress returns them.
type Config struct {
	Listen    string
	Advertise string
	HTTP      web.Options
	// DashboardURL, if set, is where browsers reach the HTTP listener.
	DashboardURL *url.URL
	// Peers lists the heads that found the cluster, this one included. With Standby, the head founds
	// none, and waits to be added to one. With neither it founds one alone. They matter only to an empty folder.
	Peers   []string
	Standby bool
	DataDir string
	Token   string
	Timing  timing.Timing
	Network mux.Network
	Log     *zap.Logger
	// SnapshotEvery is how many entries bring a snapshot. Zero has that follow the ledger's size.
	SnapshotEvery uint64
	// Listening, if set, is called once the head accepts connections, with the address that others dial.
	Listening func(address string)
}

type head struct {
	Config
	address string
	// url is that of the HTTP listener, if there is one.
	url       string
	dashboard *dashboard.Dashboard
	dialer    mux.Dialer
	dir       *datadir.Dir
	ledger    *ledger.Ledger
	blobs     *blob.Store
	gossip    contract.Gossip
	system    *link.System
	admission admission
	metrics   *metrics.Head
	// replica is nil while the ledger is not open, and stall says why if the head waits for its disk.
	replica atomic.Pointer[replica]
	stall   atomic.Pointer[error]
	// term is nil unless this head leads.
	term atomic.Pointer[term]
}

// Run is a head until ctx ends, which gives nil, or until it fails.
func Run(ctx context.Context, config Config) error {
	keys, err := auth.NewKeys([]byte(config.Token))
	if err != nil {
		return fmt.Errorf("bad token: %w", err)
	}
	h := &head{Config: config, dialer: mux.Dialer{Network: config.Network, Keys: keys}, ledger: ledger.New(), admission: newAdmission(), metrics: metrics.NewHead()}
	if h.dir, err = datadir.Open(h.DataDir, "head", ledger.Format); err != nil {
		return err
	}
	defer h.dir.Close()
	h.blobs, err = blob.OpenStore(h.dir.Path(blobDir), blobLimit, func(hash string) (used bool) {
		h.ledger.View(func(s *ledger.State) { used = s.Ships(hash) })
		return used
	})
	if err != nil {
		return err
	}
	return h.run(ctx)
}

func (h *head) run(ctx context.Context) error {
	socket, packets, err := h.Network.Listen(h.Listen)
	if err != nil {
		return err
	}
	defer packets.Close()
	port := mux.Serve(socket, h.dialer.Keys, h.Log, mux.Gossip, mux.Raft, mux.RPC, mux.Link, mux.Relay)
	defer port.Close()
	if h.address, err = h.ownAddress(ctx, socket.Addr()); err != nil {
		return err
	}
	h.gossip, err = cluster.Start(ctx, contract.GossipConfig{
		Self:    contract.Member{Name: "head", Generation: contract.NewGeneration(), Address: h.address, Head: true},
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

	stopHTTP, err := h.serveHTTP()
	if err != nil {
		return err
	}
	defer stopHTTP()

	server := mux.NewServer(grpc.UnaryInterceptor(h.unary), grpc.StreamInterceptor(h.stream))
	pb.RegisterHeadServer(server, service{head: h})
	pb.RegisterHeadsServer(server, headsService{head: h})
	pb.RegisterDashboardServer(server, dashboardService{head: h})
	pb.RegisterBlobsServer(server, blobService{store: h.blobs})
	pb.RegisterDiagnosisServer(server, diagnosis.New(h.dialer, nil))

	var running sync.WaitGroup
	defer running.Wait()
	defer server.Stop() // After the ledger has closed, which ends the commits that handlers wait for.
	defer express.Serve(h.system, &pb.Head_ServiceDesc, service{head: h}, h.unary)()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	h.Log.Info("reading the ledger", zap.String("data", h.dir.Path())) // That takes seconds if it is large, and for ever on a hung disk.
	return h.keepLedger(ctx, sync.OnceFunc(func() {
		h.Log.Info("head is listening", zap.String("address", h.address), zap.String("data", h.dir.Path()))
		running.Go(func() { _ = server.Serve(port.Listener(mux.RPC)) }) // It ends only by Stop.
		running.Go(func() { h.admitRaft(ctx, port.Listener(mux.Raft)) })
		running.Go(func() {
			h.dialer.ServeRelay(ctx, port.Listener(mux.Relay), func() string { return h.redirect().Leader })
		})
		running.Go(func() { h.meetHeads(ctx) })
		running.Go(func() { h.copyBlobs(ctx) })
		if h.Listening != nil {
			h.Listening(h.address)
		}
	}))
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

// meetHeads keeps the heads in one gossip cluster, so that a node that joins one finds them all.
func (h *head) meetHeads(ctx context.Context) {
	for again := true; again; again = timing.Pause(ctx, 5*h.Timing.Probe) {
		for _, address := range h.strangers(h.heads()) {
			_ = h.gossip.Join(ctx, address) // Raft says what is wrong with a head.
		}
	}
}

// strangers returns those of addresses at which gossip knows no member.
func (h *head) strangers(addresses []string) []string {
	known := map[string]bool{}
	for _, member := range h.gossip.Members() {
		known[member.Address] = true
	}
	return slices.DeleteFunc(addresses, func(address string) bool { return known[address] })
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
