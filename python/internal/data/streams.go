package data

import (
	"context"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/transport"
)

// streams is the result of streams() in muster/_tensor.py: pairs of a CUDA index and a CUstream.
type streams [][2]uintptr

// work is what was queued on some streams at one moment. It is empty for host memory.
type work []*cuda.Event

// mark does not block. Called in a quick operation, it leaves out what Python queues afterwards. The work is the caller's to close.
func (s streams) mark() (work, error) {
	var w work
	for _, stream := range s {
		event, err := cuda.Mark(transport.After{GPU: int(stream[0]), Stream: stream[1]})
		if err != nil {
			w.close()
			return nil, err
		}
		w = append(w, event)
	}
	return w, nil
}

// after stands for all of the work, until close. An After holds one event, so it first waits for any others.
func (w work) after(ctx context.Context) (transport.After, error) {
	if len(w) == 0 {
		return transport.After{}, nil
	}
	return w[0].After(), w[1:].wait(ctx)
}

func (w work) wait(ctx context.Context) error {
	for _, event := range w {
		if err := event.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (w work) close() {
	for _, event := range w {
		event.Close()
	}
}

// then is the result of a quick operation. It marks the streams now, and takes its place in
// the groups that the call uses, any of which may be nil. The rest is left to a goroutine.
func (s streams) then(call *bridge.Call, run func(after transport.After) (any, error), groups ...*processGroup) (any, error) {
	queued, err := s.mark()
	if err != nil {
		return nil, bridge.OrElse(giveUp(err, groups...), bridge.Transfer)
	}
	place := enqueue(groups)
	return bridge.Later(func() (any, error) {
		defer queued.close()
		defer place.leave()
		after, err := queued.after(call.Ctx)
		if err == nil {
			err = place.wait(call.Ctx)
		}
		if err != nil {
			return nil, bridge.OrElse(giveUp(err, groups...), bridge.Transfer)
		}
		return run(after)
	}), nil
}
