package nccl

import (
	"errors"
	"testing"
	"time"

	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl/internal/library"
)

func TestCallsCountByWhatARankGivesAndGets(t *testing.T) {
	for _, c := range []struct {
		function library.Function
		rank     int
		err      error
		want     [3]uint64 // Sent, received and failures.
	}{
		{library.AllReduce, 0, nil, [3]uint64{20, 20}},
		{library.AllGather, 0, nil, [3]uint64{20, 60}},
		{library.ReduceScatter, 0, nil, [3]uint64{60, 20}},
		{library.Broadcast, 1, nil, [3]uint64{20, 0}},
		{library.Broadcast, 2, nil, [3]uint64{0, 20}},
		{library.Reduce, 1, nil, [3]uint64{0, 20}},
		{library.Reduce, 2, nil, [3]uint64{20, 0}},
		{library.Send, 2, nil, [3]uint64{20, 0}},
		{library.Receive, 2, nil, [3]uint64{0, 20}},
		{library.Receive, 2, errors.New("lost"), [3]uint64{0, 0, 1}},
	} {
		var got [3]uint64
		m := meter.New(func(counts []meter.Count, _ time.Duration) {
			for _, count := range counts {
				if got[2] += count.Failures; count.Sent {
					got[0] += count.Bytes
				} else {
					got[1] += count.Bytes
				}
			}
		})
		g := &group{rank: 1, size: 4}
		g.UseMeter(m)
		g.count([]library.Call{{Function: c.function, Rank: c.rank, Count: 10, DType: transport.BF16}}, c.err)
		if m.Flush(); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
