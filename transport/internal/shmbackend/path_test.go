package shmbackend

import (
	"errors"
	"testing"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/core"
)

func TestOnlyManyTinyRunsOfPlainMemoryAreGathered(t *testing.T) {
	for _, c := range []struct {
		count, length, stride int64
		file                  *datapb.ShmFile
		staged                bool
	}{
		{1000, 128, 256, nil, true},
		{1000, 128, 128, nil, false},
		{100, 128, 256, nil, false},
		{1000, 4096, 8192, nil, false},
		{1000, 128, 256, new(datapb.ShmFile), false},
	} {
		// The regions are empty, so that nothing is copied.
		segment := core.Segment{Local: new(registration), Remote: &imported{ShmRegion: &datapb.ShmRegion{File: c.file}}}
		for i := range c.count {
			segment.Pieces = append(segment.Pieces, transport.Piece{RemoteOffset: i * c.stride, Length: c.length})
		}
		if err := new(path).Read(t.Context(), []core.Segment{segment}); errors.Is(err, core.ErrStage) != c.staged {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
