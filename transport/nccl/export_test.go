package nccl

import (
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl/internal/library"
)

// Wrap has this process's later groups use a wrapper of the default library.
func Wrap(wrap func(library.Library) library.Library) error {
	lib, err := Options{}.load()
	for path := range libraries.loaded {
		libraries.loaded[path] = wrap(lib)
	}
	return err
}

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
