package head

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/hashicorp/raft"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/head/disk"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/observe/metrics"
	"github.com/muster/muster/internal/timing"
)

// errNotLeader is the error of whatever only the leader can do.
var errNotLeader = errors.New("this head does not lead")

// A replica is one run of raft on the data folder. It ends at the first write that fails or hangs, so
// that raft never goes on from a state that is not on the disk.
type replica struct {
	id        string
	raft      *raft.Raft
	store     *disk.Store
	streams   *raftStreams
	transport *raft.NetworkTransport
	votes     timedVotes
	metrics   *metrics.Head
	// end ends the replica, with a cause.
	end func(error)
	// changing is held through each change of the heads.
	changing sync.Mutex
	// tuning is held through each change of raft's settings.
	tuning sync.Mutex
	// calls is held for reading by each call into raft, which never answers one that is under way when it shuts down.
	calls  sync.RWMutex
	closed bool
}

// keepLedger runs one replica after another, until ctx ends or something fails that waiting
// cannot cure. It calls serve whenever the head has something to tell its callers.
func (h *head) keepLedger(ctx context.Context, serve func()) error {
	var founders []raft.Server
	for {
		err := h.runReplica(ctx, founders, serve)
		if hung, ok := errors.AsType[*disk.HungError](err); ok {
			if err = hung.Wait(); err == nil {
				continue
			} else if !is[*disk.FullError](err) {
				return err // Even to a head that was asked to stop meanwhile.
			}
		}
		founding, found := errors.AsType[*founding](err)
		full, isFull := errors.AsType[*disk.FullError](err)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // The error only says that it was asked to stop.
		case found:
			founders = founding.members
		case isFull:
			h.stallOn(full)
			serve()
			for timing.Pause(ctx, h.Timing.Probe) && !full.HasRoom() {
				continue
			}
		case errors.Is(err, disk.ErrDamaged):
			return fmt.Errorf("%w. Move the folder away. Then, if the other heads run, start this one with --standby to copy theirs; "+
				"if not, run `muster snapshot restore`", err)
		default:
			return err
		}
	}
}

func (h *head) runReplica(ctx context.Context, founders []raft.Server, serve func()) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	r, err := h.openReplica(founders, end)
	if err != nil {
		return err
	}
	h.replica.Store(r)
	if h.stall.Swap(nil) != nil {
		h.Log.Info("the disk takes writes again")
	}
	serve()
	var running sync.WaitGroup
	running.Go(func() { h.followElections(ctx, r) })
	running.Go(func() { h.awaitLedger(ctx, r) })
	running.Go(func() { h.paceSnapshots(ctx, r) })
	running.Go(func() { r.paceElections(ctx, h.Timing) })

	<-ctx.Done()
	if cause := context.Cause(ctx); is[*disk.FullError](cause) || is[*disk.HungError](cause) {
		h.stallOn(cause)
	}
	h.replica.Store(nil)
	if err := r.close(); err != nil {
		h.Log.Error("cannot close the ledger", zap.Error(err))
	}
	running.Wait()
	return context.Cause(ctx)
}

func is[E error](err error) bool { return errors.As(err, new(E)) }

// stallOn notes, and says once, why the head waits for its disk.
func (h *head) stallOn(cause error) {
	if before := h.stall.Swap(&cause); before == nil || !errors.Is(*before, cause) {
		h.Log.Error("this head stores and grants nothing until its disk takes writes", zap.Error(cause))
	}
}

// closed says why there is no replica.
func (h *head) closed() error {
	if stall := h.stall.Load(); stall != nil {
		return *stall
	}
	return errors.New("its ledger is not open")
}

func (h *head) openReplica(founders []raft.Server, end func(error)) (*replica, error) {
	config := raft.DefaultConfig()
	config.Logger = raftLogger(h.Log)
	config.BatchApplyCh = true
	config.ShutdownOnRemove = false
	config.SnapshotThreshold, config.SnapshotInterval = minSnapshotGap, snapshotCheck
	if h.SnapshotEvery > 0 {
		config.SnapshotThreshold, config.TrailingLogs, config.SnapshotInterval = h.SnapshotEvery, h.SnapshotEvery, h.Timing.Probe
	}
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = h.Timing.Election, h.Timing.Election, h.Timing.Election

	store, err := disk.Open(h.dir.Path(), config.Logger, disk.Vet{Entry: ledger.VetEntry, Snapshot: ledger.VetSnapshot})
	if err != nil {
		return nil, err
	}
	store.Failed, store.Patience = end, max(h.Timing.Link, timing.DefaultLink) // A fast network does not make a fast disk.
	r := &replica{store: store, end: end, metrics: h.metrics}
	if r.id, err = h.identify(store, founders); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	config.LocalID = raft.ServerID(r.id)
	r.streams = newRaftStreams(server(r.id, h.address).Address, h.dialer)
	r.transport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: r.streams, Logger: config.Logger, MaxPool: 3, Timeout: h.Timing.Link,
		// No pipeline: in raft 1.7, one whose answer fails while two more requests are on their way waits
		// for ever. That follower then gets no more entries, and this head cannot shut down.
		MaxRPCsInFlight: 1,
	})
	r.votes.votingTransport = r.transport
	h.ledger.Replace(ledger.NewState())
	logs, err := raft.NewLogCache(512, store)
	if err == nil {
		r.raft, err = raft.NewRaft(config, &machine{ledger: h.ledger, fail: end}, logs, store, store.Snapshots(), &r.votes)
	}
	if err == nil && r.alone() {
		// A lone head has nobody to wait for, and raft looks at once for a leader when this is lowered.
		settings := r.raft.ReloadableConfig()
		settings.HeartbeatTimeout, settings.ElectionTimeout = settings.HeartbeatTimeout+1, settings.ElectionTimeout+1
		err = r.raft.ReloadConfig(settings)
		settings.HeartbeatTimeout--
		err = errors.Join(err, r.raft.ReloadConfig(settings))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the ledger in %s: %w", h.dir.Path(), err), r.close())
	}
	return r, nil
}

func (r *replica) close() (err error) {
	r.streams.Close() // A leader without its peers soon steps down, which ends its commits.
	r.calls.Lock()
	r.closed = true
	r.calls.Unlock()
	if r.raft != nil {
		err = r.raft.Shutdown().Error()
	}
	return errors.Join(err, r.transport.Close(), r.store.Close())
}

// await makes a call that only the leader can, and waits for it.
func (r *replica) await(call func() raft.Future) error {
	r.calls.RLock()
	defer r.calls.RUnlock()
	if r.closed {
		return errNotLeader
	}
	if err := call().Error(); err != nil {
		return fmt.Errorf("%w: %w", errNotLeader, err)
	}
	return nil
}

// withReplica calls use, unless the ledger is not open.
func (h *head) withReplica(use func(*replica) error) error {
	if r := h.replica.Load(); r != nil {
		return use(r)
	}
	return errNotLeader
}

// index returns that of the last entry applied.
func (h *head) index() (index uint64) {
	h.ledger.View(func(s *ledger.State) { index = s.Index })
	return index
}
