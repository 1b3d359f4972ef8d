package sglang

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/muster/muster/transport"
)

// peers are the ranks that load together. Without a group, each is on its own.
type peers struct{ group transport.Group }

// share gives the other ranks rank 0's plan.
func (p peers) share(ctx context.Context, plan *plan) error {
	if p.group == nil {
		return nil
	}
	text, err := json.Marshal(plan)
	if err != nil {
		return err
	}
	broadcast := func(bytes []byte) error {
		return p.group.Broadcast(ctx, 0, transport.HostTensor(transport.U8, bytes))
	}
	size := binary.LittleEndian.AppendUint32(nil, uint32(len(text)))
	if err := broadcast(size); err != nil {
		return err
	}
	if p.group.Rank() != 0 {
		text = make([]byte, binary.LittleEndian.Uint32(size))
	}
	if err := broadcast(text); err != nil {
		return err
	}
	return json.Unmarshal(text, plan)
}

// together takes a step on every rank, and succeeds only if all do. It ends
// the step when another rank gives up or dies.
func (p peers) together(ctx context.Context, step func(context.Context) error) error {
	if p.group == nil {
		return step(ctx)
	}
	watched, cancel := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		select {
		case <-p.group.Done():
			cancel(fmt.Errorf("among the ranks that load: %w", p.group.Err()))
		case <-watched.Done():
		}
	}()
	err := step(watched)
	if cause := context.Cause(watched); errors.Is(err, context.Canceled) && cause != nil && !errors.Is(err, cause) {
		err = fmt.Errorf("%w: %w", err, cause) // Not all that a step calls reports why it was cancelled.
	}
	cancel(nil)
	<-stopped
	if err != nil {
		return err
	}
	return p.group.Barrier(ctx)
}

func (p peers) abort(cause error) {
	if p.group != nil {
		p.group.Abort(cause)
	}
}
