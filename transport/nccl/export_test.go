package nccl

import "github.com/muster/muster/transport"

// A Stage is how far a group's call has got within NCCL.
type Stage int

const (
	Outside Stage = iota
	Launching
	OnStream
)

func StageOf(g transport.Group) Stage {
	f := g.(*group).inFlight.Load()
	if f == nil {
		return Outside
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.kernels == nil {
		return Launching
	}
	return OnStream
}
