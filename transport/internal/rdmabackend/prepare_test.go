//go:build verbs

package rdmabackend

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/core"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/rails"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// A nullConn is a double that builds real chains, hands them to a post_send that does nothing, and completes them at once.
type nullConn struct {
	rails.Conn
	qp   *verbs.QP
	done []verbs.Completion
}

func (*nullConn) String() string          { return "null" }
func (*nullConn) Lane() rails.Lane        { return rails.Lane{MaxMessage: 1 << 30, Batches: rails.Window} }
func (*nullConn) Events() <-chan struct{} { return nil }
func (*nullConn) Close()                  {}

func (c *nullConn) Post(id uint64, chain []verbs.Request) error {
	c.done = append(c.done, verbs.Completion{ID: id})
	return c.qp.Post(id, chain)
}

func (c *nullConn) Poll() (done []verbs.Completion, _ error) {
	done, c.done = c.done, c.done[:0]
	return done, nil
}

// nullRead returns a read of scattered 4 KiB blocks from each of some tensors, over a null connection.
func nullRead(t testing.TB, tensors, blocks int) func() {
	const block, pool = 4 << 10, 1 << 16
	p := &path{rails: rails.Start([]rails.Conn{&nullConn{qp: verbs.NullQP()}}, time.Hour, nil)}
	t.Cleanup(p.Close)
	r := rand.New(rand.NewPCG(1, 2))
	from, to := r.Perm(pool), r.Perm(pool)
	segments := make([]core.Segment, tensors)
	for i := range segments {
		memory := rails.Memory{Address: uint64(i) * pool * block, Keys: []uint32{uint32(i)}}
		segments[i] = core.Segment{Local: &registration{Memory: memory}, Remote: &region{Memory: memory}}
		for j := range blocks {
			segments[i].Pieces = append(segments[i].Pieces, transport.Piece{LocalOffset: int64(to[j]) * block, RemoteOffset: int64(from[j]) * block, Length: block})
		}
	}
	ctx := t.Context()
	return func() {
		if err := p.Read(ctx, segments); err != nil {
			t.Fatal(err)
		}
	}
}

func TestPreparingBlocksAllocatesNothingForEach(t *testing.T) {
	if few, many := testing.AllocsPerRun(10, nullRead(t, 2, 16)), testing.AllocsPerRun(10, nullRead(t, 2, 8192)); many > few {
		t.Errorf("%v allocations for 32 blocks, and %v for 16,384", few, many)
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage unix.Rusage
	must(b, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// It needs no device, and says nothing of a NIC or its provider's own work. The shapes are
// those of Llama-3-70B at TP 8 and 4,096 tokens: K and V of all 80 layers, and of one.
func BenchmarkPrepare4KiBBlockAgainstNoOpPostSend(b *testing.B) {
	const blocks = 256
	for _, tensors := range []int{160, 2} {
		b.Run(fmt.Sprint(tensors*blocks, "BlocksARead"), func(b *testing.B) {
			read := nullRead(b, tensors, blocks)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			began := cpuTime(b)
			for b.Loop() {
				read()
			}
			spent, all := cpuTime(b)-began, float64(b.N*tensors*blocks)
			runtime.ReadMemStats(&after)
			b.ReportMetric(float64(spent.Nanoseconds())/all, "cpu-ns/block")
			b.ReportMetric(float64(after.Mallocs-before.Mallocs)/all, "allocs/block")
		})
	}
}
