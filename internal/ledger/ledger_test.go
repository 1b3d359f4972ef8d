package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

func TestWatchSaysWhyAGroupWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, index, changes := New(), uint64(0), 0
		l.Subscribe(func(Change) { changes++ })
		apply := func(entry *pb.Entry) {
			index++
			if err := l.Apply(index, entry); err != nil {
				t.Fatal(err)
			}
		}
		apply(join("a", 1, 1))
		apply(create("g", request("", 1), nil))

		var seen []*pb.GroupStatus
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() {
			ended <- l.Watch(ctx, "g", func(status *pb.GroupStatus) error {
				seen = append(seen, status)
				return nil
			})
		}()
		full := func() { l.ExplainPlacement("g", placement.Wait{Reason: "full", Infeasible: true}) }
		for _, step := range []func(){
			full, full,
			func() { apply(create("unrelated", request("", 1), nil)) },
			func() { apply(place("g", "a:0")) },
			func() { l.ExplainConfirmation("g", "busy") },
			func() { apply(confirm("g", index)) },
			cancel,
		} {
			synctest.Wait()
			step()
		}
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("Watch ended with %v", err)
		}

		var got []string // Read only now, so that a status that shared the ledger's memory would show.
		for _, status := range seen {
			got = append(got, fmt.Sprintf("%v/%s/%v", status.Group.State, status.Reason, status.Infeasible))
		}
		want := []string{"PENDING//false", "PENDING/full/true", "PENDING//false", "PENDING/busy/false", "CREATED//false"}
		if !slices.Equal(got, want) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
		if len(l.watchers) > 0 || len(l.waits) > 0 || changes != int(index) {
			t.Errorf("left: %v, %v; %d changes for %d entries", l.watchers, l.waits, changes, index)
		}
	})
}

func TestWatchFails(t *testing.T) {
	l, hungUp := New(), errors.New("hung up")
	l.Replace(spanning(t).State)
	for id, want := range map[string]error{"g": hungUp, "unknown": ErrNotFound} {
		if err := l.Watch(t.Context(), id, func(*pb.GroupStatus) error { return hungUp }); !errors.Is(err, want) {
			t.Errorf("watching %s: %v", id, err)
		}
	}
}
