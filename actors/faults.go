package actors

import (
	"go.uber.org/zap"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// retireGPUs commits the faults that are new to the ledger. A node repeats its list to each leader.
func (l *leaderTree) retireGPUs(m *pb.Faults) {
	order := &pb.Entry_RetireGpus{Node: m.Name, Generation: m.Generation, Gpus: m.Gpus}
	var indices []uint32
	l.config.Ledger.View(func(s *ledger.State) { indices = s.NewFaults(order) })
	if len(indices) == 0 || !l.commit(&pb.Entry{Decision: &pb.Entry_RetireGpus_{RetireGpus: order}}) {
		return
	}
	for _, index := range indices {
		l.config.Log.Warn("a GPU is out of service", zap.String("node", m.Name), zap.Uint32("gpu", index), zap.String("cause", m.Gpus[index]))
	}
}
