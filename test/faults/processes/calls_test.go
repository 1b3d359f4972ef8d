//go:build faults

package processes

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/test/faults/internal/lab"
	"github.com/muster/muster/worker"
)

type (
	// ring has a talker make a hold call to the one of this name. It answers with that call's error.
	ring struct {
		Name string
		Hold hold
	}
	// hold strikes its blow, and then waits for its context to end.
	hold struct{ Blow blow }
	// cargo is answered with its length.
	cargo struct{ Data []byte }
)

func newTalker(_ context.Context, w *worker.Worker) error {
	var lastEnd error
	tellPID(w)
	worker.Handle(w, func(ctx context.Context, r ring) (string, error) {
		c, err := client.Dial(ctx)
		if err != nil {
			return "", err
		}
		defer c.Close()
		callees, err := c.Actors(ctx, r.Name)
		if err != nil {
			return "", err
		}
		if _, err = client.Call[struct{}](ctx, callees[0], r.Hold); !errors.Is(err, client.ErrActorLost) {
			return "", fmt.Errorf("the actor is not reported lost: %w", err)
		}
		return err.Error(), nil
	})
	worker.Handle(w, func(ctx context.Context, r hold) (struct{}, error) {
		if err := r.Blow.strike(); err != nil {
			return struct{}{}, err
		}
		<-ctx.Done()
		lastEnd = context.Cause(ctx)
		return struct{}{}, lastEnd
	})
	worker.Handle(w, func(_ context.Context, r cargo) (int, error) { return len(r.Data), nil })
	worker.Handle(w, func(context.Context, inspect) (string, error) { return fmt.Sprint(lastEnd), nil })
	return nil
}

// Rank 0 stands for the caller, and rank 1 for the callee.
func TestPeerDiesOrHangsInACall(t *testing.T) {
	sideBySide(t, startCluster(lab.New(t), "link=4s"), mishaps("link"), func(c cluster, m mishap) {
		name := strings.ReplaceAll(m.String(), " ", "-")
		caller, callee := c.spawn("talker", 1)[0], c.spawn("talker", 1, client.WithName(name))[0]
		b := blow{call[int](c, []*client.Actor{caller, callee}[m.victim], pid{}), m.signal}
		rung := client.Start[string](c.Ctx, caller, ring{name, hold{b}})

		cause := map[syscall.Signal]string{syscall.SIGKILL: "killed by SIGKILL|closed by the peer", syscall.SIGSTOP: "silent for 4s"}[m.signal]
		text, err := rung.Wait(c.Ctx)
		if m.victim == 1 {
			c.Check(err)
			c.says("the caller's error", text, regexp.QuoteMeta(callee.String())+".*("+cause+")")
		} else {
			c.says("the driver's error", err, regexp.QuoteMeta(caller.String())+".*("+cause+")")
			c.says("the end of the handler's context", call[string](c, callee, inspect{}), cause)
		}
		if c.resume(b) { // Both can be used again.
			call[int](c, caller, pid{})
			call[int](c, callee, pid{})
		}
	})
}
