package head

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/datadir"
	"github.com/muster/muster/internal/head/disk"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/observe/metrics"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/placement"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type openHead struct {
	*head
	*replica
}

func (h openHead) commit(entry *pb.Entry) error { return h.replica.commit(entry) }

// openLog opens a head's raft log, and nothing else of it.
func openLog(t *testing.T, path string, fail func(error)) (openHead, func(), error) {
	dir, err := datadir.Open(path, "head", ledger.Format)
	if err != nil {
		t.Fatal(err)
	}
	// A lone head must not wait for its election.
	h := &head{Config: Config{Log: zap.NewNop(), Timing: timing.Timing{Election: time.Hour}}, address: "a:1", dir: dir, ledger: ledger.New(), metrics: metrics.NewHead()}
	r, err := h.openReplica(nil, fail)
	if err != nil {
		return openHead{}, nil, errors.Join(err, dir.Close())
	}
	<-r.raft.LeaderCh()
	return openHead{h, r}, func() { _ = r.close(); dir.Close() }, nil
}

func nameCluster() *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_NameCluster_{NameCluster: &pb.Entry_NameCluster{Id: "c"}}}
}

func TestEveryCommitReturnsWhenTheLogCloses(t *testing.T) {
	for range 5 {
		h, closeLog, err := openLog(t, t.TempDir(), nil)
		if err != nil {
			t.Fatal(err)
		}
		var writers sync.WaitGroup
		for range 32 {
			writers.Go(func() {
				for err := error(nil); err == nil; {
					err = h.commit(nameCluster())
				}
			})
		}
		if err := h.commit(nameCluster()); err != nil {
			t.Error(err)
		}
		closeLog()
		returned := make(chan struct{})
		go func() { writers.Wait(); close(returned) }()
		select {
		case <-returned:
		case <-time.After(30 * time.Second):
			t.Fatal("a commit hangs")
		}
	}
}

func TestEntryOfANewerReleaseStopsTheHead(t *testing.T) {
	var failure error
	h, closeLog, err := openLog(t, t.TempDir(), func(err error) { failure = err })
	if err != nil {
		t.Fatal(err)
	}
	defer closeLog()
	if h.commit(&pb.Entry{}) == nil || !errors.Is(failure, ledger.ErrUnknownEntry) {
		t.Errorf("the head failed with %v", failure)
	}
	if h.commit(nameCluster()) == nil || h.raft.Snapshot().Error() == nil {
		t.Error("the ledger goes on past an entry that it could not read")
	}
}

func TestSnapshotOfANewerLeaderStopsTheHead(t *testing.T) {
	var failure error
	m := &machine{ledger: ledger.New(), fail: func(err error) { failure = err }}
	data, err := proto.Marshal(&pb.Snapshot{Format: ledger.Format + 1})
	check(t, err)
	if m.Restore(io.NopCloser(bytes.NewReader(data))) == nil || !errors.Is(failure, ledger.ErrNewer) {
		t.Errorf("the head failed with %v", failure)
	}
}

// The heads that it waited for may list its id, and must not take its new log for theirs.
func TestHeadThatWaitedFoundsUnderANewID(t *testing.T) {
	path := t.TempDir()
	store, err := disk.Open(path, hclog.NewNullLogger(), disk.Vet{})
	check(t, err)
	_, err = store.ID("waited")
	check(t, err, store.Close())
	h, closeLog, err := openLog(t, path, nil)
	check(t, err)
	defer closeLog()
	if !strings.HasPrefix(h.id, lonePrefix) {
		t.Errorf("it has founded a cluster as %q", h.id)
	}
}

func TestRestartReadsTheSnapshotAndTheLogAfterIt(t *testing.T) {
	path := t.TempDir()
	h, closeLog, err := openLog(t, path, nil)
	if err != nil {
		t.Fatal(err)
	}
	create := func(id string) error {
		request := ledger.RequestRecord(placement.Request{Bundles: []placement.Resources{{"GPU": 1}}})
		return h.commit(&pb.Entry{Decision: &pb.Entry_CreateGroup_{CreateGroup: &pb.Entry_CreateGroup{Id: id, Request: request}}})
	}
	err = errors.Join(create("before"), h.raft.Snapshot().Error(), create("after"))
	if closeLog(); err != nil {
		t.Fatal(err)
	}

	if h, closeLog, err = openLog(t, path, nil); err != nil {
		t.Fatal(err)
	}
	defer closeLog()
	if err := h.commit(nameCluster()); err != nil {
		t.Fatal(err)
	}
	h.ledger.View(func(s *ledger.State) {
		if got := s.Waiting(); len(got) != 2 || got[0].ID != "before" || got[1].ID != "after" {
			t.Errorf("the groups are %v", got)
		}
	})
}
