package head

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// machine is the ledger as a raft.FSM.
type machine struct {
	ledger *ledger.Ledger
	// fail ends the head. After an entry or a snapshot that it cannot read, its state is not the cluster's.
	fail   func(error)
	broken atomic.Bool
}

var errBroken = errors.New("the ledger has stopped at an entry that it cannot read")

func (m *machine) Apply(log *raft.Log) any {
	if m.broken.Load() {
		return errBroken
	}
	entry := &pb.Entry{}
	err := proto.Unmarshal(log.Data, entry)
	if err == nil {
		if err = m.ledger.Apply(log.Index, entry); !errors.Is(err, ledger.ErrNewer) {
			return err
		}
	}
	m.broken.Store(true)
	m.fail(fmt.Errorf("cannot read entry %d of the ledger: %w", log.Index, err))
	return errBroken
}

func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	if m.broken.Load() {
		return nil, errBroken
	}
	var s snapshot
	m.ledger.View(func(state *ledger.State) { s.Image = state.Image() })
	return s, nil
}

func (m *machine) Restore(source io.ReadCloser) error {
	defer source.Close()
	data, err := io.ReadAll(source)
	if err != nil {
		return err
	}
	state, err := ledger.Restore(data)
	if err == nil {
		m.ledger.Replace(state)
	} else if errors.Is(err, ledger.ErrNewer) { // The leader would otherwise send it again for ever.
		m.broken.Store(true)
		m.fail(err)
	}
	return err
}

// snapshot is encoded while the ledger goes on.
type snapshot struct{ ledger.Image }

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.Encode(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
