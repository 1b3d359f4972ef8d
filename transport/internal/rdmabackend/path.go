package rdmabackend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/transport/internal/core"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/rails"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// A NIC moves about ten million requests a second, and so wastes most of its
// bandwidth on small ones. Gathering wins once there are enough of them to pay
// for asking the peer.
const (
	smallRun = 1 << 10
	manyRuns = 256
)

// A path is one end of a link. Each end dials its own rails and alone posts to
// them, so the two never have to agree on who repairs one, and an error in one
// direction leaves the other alone.
type path struct {
	*backend
	peer core.Peer
	// peerNICs is how many keys a region of the peer's has.
	peerNICs int
	rails    *rails.Set
	// generation counts the connections that this end has dialled.
	generation atomic.Uint64

	mu sync.Mutex
	// answering has this end of the peer's rails, by their numbers.
	answering map[int]answering
}

func (p *path) Import(descriptor []byte) (core.Import, error) {
	r, err := decode[region](descriptor)
	if err == nil && r.Staged == "" && len(r.Keys) != p.peerNICs {
		err = fmt.Errorf("the peer's region has %d keys for its %d NICs", len(r.Keys), p.peerNICs)
	}
	if err != nil {
		return nil, err
	}
	return &r, nil
}

func (p *path) Read(ctx context.Context, segments []core.Segment) error {
	resolved := make([]rails.Segment, len(segments))
	var staged string
	for i, s := range segments {
		local, remote := s.Local.(*registration), s.Remote.(*region)
		resolved[i] = rails.Segment{Local: &local.Memory, Remote: &remote.Memory, Pieces: s.Pieces}
		switch {
		case local.readOnly:
			return errors.New("cannot read into memory that is mapped read-only")
		case staged != "":
		case local.staged != "":
			staged = local.staged
		case local.unwritable != "":
			staged = local.unwritable
		case remote.Staged != "":
			staged = "at the peer, " + remote.Staged
		}
	}
	if staged != "" {
		p.peer.Note("rdma stages bytes through pinned host memory: " + staged)
		return core.ErrStage
	}
	runs, bytes := rails.Measure(resolved)
	switch {
	case bytes == 0:
		return nil
	case runs >= manyRuns && bytes < int64(runs)*smallRun:
		return core.ErrStage
	}
	return p.rails.Move(ctx, verbs.Read, resolved)
}

func (p *path) Write(ctx context.Context, s core.Segment) error {
	local, remote := s.Local.(*registration), s.Remote.(*region)
	if why := cmp.Or(local.staged, remote.Staged); why != "" {
		return errors.New("no NIC reaches a staging slot: " + why)
	}
	return p.rails.Move(ctx, verbs.Write, []rails.Segment{{Local: &local.Memory, Remote: &remote.Memory, Pieces: s.Pieces}})
}

func (p *path) Close() {
	if p.rails != nil {
		p.rails.Close()
	}
	p.keepOnly(nil)
}
