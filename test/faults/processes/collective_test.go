//go:build faults

package processes

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/test/faults/internal/lab"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/worker"
)

// reduce has a rank make all-reduces until one fails, and answer with that error. It strikes its blow at a random moment of the second.
type reduce struct{ Blow blow }

func newReducer(_ context.Context, w *worker.Worker) error {
	tensor := transport.HostTensor(transport.U8, make([]byte, 16*mib))
	tellPID(w)
	worker.Handle(w, func(ctx context.Context, r reduce) (string, error) {
		group, err := w.JoinGroup(ctx, "all")
		if err != nil {
			return "", err
		}
		for round := 0; ; round++ {
			fill(tensor.Host, byte(round))
			began := time.Now()
			if err := group.AllReduce(ctx, transport.Sum, tensor); err != nil {
				fill(tensor.Host, reused)
				return fmt.Sprintf("over %s: %v", group.Backend(), err), nil
			} else if !holdsOnly(tensor.Host, byte(round*w.WorldSize())) {
				return "", errors.New("an all-reduce succeeded with the wrong sum")
			}
			if round == 0 {
				time.AfterFunc(rand.N(time.Since(began)), func() { _ = r.Blow.strike() }) // If it misses, the rounds never end.
			}
		}
	})
	worker.Handle(w, func(context.Context, inspect) (bool, error) { return holdsOnly(tensor.Host, reused), nil })
	return nil
}

func TestPeerDiesOrHangsInACollective(t *testing.T) {
	sideBySide(t, startCluster(lab.New(t), dataTimeouts), mishaps("tcp", "shm"), func(c cluster, m mishap) {
		ranks, b := m.stage(c, "reducer", 3)
		client.Start[string](c.Ctx, ranks[m.victim], reduce{b})
		others := client.Actors{ranks[1-m.victim], ranks[2]}
		failures, err := client.CallAll[string](c.Ctx, others, reduce{})
		c.Check(err)
		for _, failure := range failures {
			c.says("a rank's error", failure, "over "+m.backend+".*"+m.blamed(ranks))
		}
		if c.resume(b) {
			others = append(client.Actors{ranks[m.victim]}, others...) // By the time that it answers, it has sent all that it will.
		}
		for _, rank := range others {
			if !call[bool](c, rank, inspect{}) {
				c.Errorf("the tensor of %v was written after its all-reduce had failed", rank)
			}
		}
	})
}
