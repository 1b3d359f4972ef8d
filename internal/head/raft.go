package head

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/datadir"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
)

// loneID is a lone head's id in raft, so that its address may change between starts. Other heads go by their addresses.
const loneID = "lone"

// errNotLeader is the error of whatever only the leader can do.
var errNotLeader = errors.New("this head does not lead")

// openRaft opens or creates the log in dir. The function that it returns may be called again.
func (h *head) openRaft(dir *datadir.Dir, listener net.Listener, fail func(error)) (closeRaft func(), err error) {
	config := raft.DefaultConfig()
	config.Logger = raftLogger(h.Log)
	config.BatchApplyCh = true
	config.SnapshotInterval = 30 * time.Second
	if h.SnapshotEvery > 0 {
		config.SnapshotThreshold, config.TrailingLogs, config.SnapshotInterval = h.SnapshotEvery, h.SnapshotEvery, h.Timing.Probe
	}
	timeout := 500 * time.Millisecond
	voters := []raft.Server{{ID: loneID, Address: raft.ServerAddress(h.address)}}
	if config.LocalID = loneID; len(h.Peers) > 1 {
		config.LocalID, voters = raft.ServerID(h.address), nil
		for _, peer := range slices.Sorted(slices.Values(h.Peers)) {
			voters = append(voters, raft.Server{ID: raft.ServerID(peer), Address: raft.ServerAddress(peer)})
		}
	} else {
		timeout = 20 * time.Millisecond // There is nobody to wait for.
	}
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = timeout, timeout, timeout

	store, err := openStore(dir.Path("raft.db"))
	if err != nil {
		return nil, fmt.Errorf("open the ledger %s: %w", dir.Path("raft.db"), err)
	}
	streams := &raftStreams{Listener: listener, address: h.address, dialer: h.dialer}
	var endStreams context.CancelFunc
	streams.ctx, endStreams = context.WithCancel(context.Background())
	transport := raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: streams, Logger: config.Logger, MaxPool: 3, Timeout: 10 * time.Second,
	})
	closeRaft = sync.OnceFunc(func() {
		endStreams() // A leader without its peers soon steps down, which ends its commits.
		h.commits.Lock()
		h.closed = true
		h.commits.Unlock()
		var err error
		if h.raft != nil {
			err = h.raft.Shutdown().Error()
		}
		if err := errors.Join(err, transport.Close(), store.Close()); err != nil {
			h.Log.Error("cannot close the ledger", zap.Error(err))
		}
	})
	if err := h.startRaft(config, voters, &machine{ledger: h.ledger, fail: fail}, store, dir, transport); err != nil {
		closeRaft()
		return nil, fmt.Errorf("open the ledger in %s: %w", dir.Path(), err)
	}
	return closeRaft, nil
}

// openStore opens the log's file. bbolt maps it into memory, and panics or faults on one that is cut short.
func openStore(path string) (store *raftboltdb.BoltStore, err error) {
	const cure = "restore the folder from a copy, or start on a new --data-dir"
	if info, err := os.Stat(path); err == nil && info.Size() == 0 {
		return nil, errors.New("the file is empty; " + cure)
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = errors.New("the file is damaged; " + cure)
		}
	}()
	return raftboltdb.New(raftboltdb.Options{Path: path})
}

func (h *head) startRaft(config *raft.Config, voters []raft.Server, fsm raft.FSM, store *raftboltdb.BoltStore, dir *datadir.Dir, transport raft.Transport) error {
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir.Path(), 2, config.Logger)
	if err != nil {
		return err
	}
	logs, err := raft.NewLogCache(512, store)
	if err != nil {
		return err
	}
	err = raft.BootstrapCluster(config, logs, store, snapshots, transport, raft.Configuration{Servers: voters})
	if err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
		return err
	}
	if h.raft, err = raft.NewRaft(config, fsm, logs, store, snapshots, transport); err != nil {
		return err
	}
	if stored := describe(h.raft.GetConfiguration().Configuration().Servers); stored != describe(voters) {
		return fmt.Errorf("it was made with %s, and this head was started with %s: start it as before, or on a new --data-dir", stored, describe(voters))
	}
	return nil
}

// describe names a set of voters by the flag that gives it.
func describe(voters []raft.Server) string {
	var ids []string
	for _, voter := range voters {
		ids = append(ids, string(voter.ID))
	}
	if slices.Equal(ids, []string{loneID}) {
		return "no --peers"
	}
	slices.Sort(ids)
	return "--peers " + strings.Join(ids, ",")
}

// commit stores an entry on a majority of heads, and returns what applying it gave.
func (h *head) commit(entry *pb.Entry) error {
	entry.UnixNano = time.Now().UnixNano()
	data, err := proto.Marshal(entry)
	if err != nil {
		return err
	}
	h.commits.RLock()
	defer h.commits.RUnlock()
	if h.closed {
		return errNotLeader
	}
	future := h.raft.Apply(data, 0)
	if err := future.Error(); err != nil {
		return fmt.Errorf("%w: %w", errNotLeader, err)
	}
	err, _ = future.Response().(error)
	return err
}

// raftStreams is a raft.StreamLayer on the head's port. Its connections end with ctx.
type raftStreams struct {
	net.Listener
	ctx     context.Context
	address string
	dialer  mux.Dialer
}

func (s *raftStreams) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return mux.CloseWith(s.ctx, conn), nil
}

func (s *raftStreams) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	conn, err := s.dialer.Dial(ctx, string(address), mux.Raft)
	if err != nil {
		return nil, err
	}
	return mux.CloseWith(s.ctx, conn), nil
}

// Addr is what raft tells followers that the leader's address is.
func (s *raftStreams) Addr() net.Addr { return hostPort(s.address) }

type hostPort string

func (hostPort) Network() string  { return "tcp" }
func (a hostPort) String() string { return string(a) }
