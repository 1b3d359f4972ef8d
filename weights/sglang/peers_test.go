package sglang

import (
	"context"
	"errors"
	"testing"

	"github.com/muster/muster/transport"
)

// abortedGroup is one that another rank has given up.
type abortedGroup struct {
	transport.Group
	done chan struct{}
}

func (g abortedGroup) Done() <-chan struct{} { return g.done }
func (abortedGroup) Err() error              { return transport.ErrAborted }

func TestAStepThatAnotherRankCutsShortSaysWhy(t *testing.T) {
	group := abortedGroup{done: make(chan struct{})}
	close(group.done)
	err := peers{group}.together(t.Context(), func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err() // As a digest does.
	})
	if !errors.Is(err, transport.ErrAborted) {
		t.Errorf("got %v, want the group's error", err)
	}
}
