package ledger

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

func TestOneEntryPlacesANewGroupUnlessThatWouldDoubleBookOrOvertake(t *testing.T) {
	l := logOf(t, reservationsHistory()...)
	l.wantGroup("first", "PENDING a:0")
	l.wantGroup("stale", "PENDING -")
	l.wantGroup("late", "PENDING -")
	checkBookings(t, l.State)
}

func TestARepeatedOrRefusedReservationPlacesNothing(t *testing.T) {
	l := logOf(t, join("a", 1, 2), reserve("first", request("name", 1), "a:0"))
	l.ignore(nil, reserve("first", request("name", 1), "a:1"))
	l.ignore(ErrExists, reserve("second", request("name", 1), "a:1"))
	l.ignore(placement.ErrInvalid, &pb.Entry{Decision: &pb.Entry_ReserveGroup_{ReserveGroup: &pb.Entry_ReserveGroup{}}})
	l.take(remove("first"))
	l.ignore(nil, reserve("first", request("name", 1), "a:0"))
}

func TestAwaitEndsWithAPlaceOrAReasonOrItsContext(t *testing.T) {
	for name, c := range map[string]struct {
		then func(*Ledger) error
		want pb.Group_State
		took time.Duration
	}{
		"confirmed": {func(l *Ledger) error { _ = l.Apply(3, place("g", "a:0")); return l.Apply(4, confirm("g", 3)) }, pb.Group_CREATED, 0},
		"removed":   {func(l *Ledger) error { return l.Apply(3, remove("g")) }, pb.Group_REMOVED, 0},
		"explained": {func(l *Ledger) error { l.ExplainPlacement("g", placement.Wait{Reason: "no room"}); return nil }, pb.Group_PENDING, 0},
		"placed":    {func(l *Ledger) error { return l.Apply(3, place("g", "a:0")) }, pb.Group_PENDING, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := New()
			l.Replace(logOf(t, join("a", 1, 1), create("g", request("g", 1), nil)).State)
			go func() {
				synctest.Wait()
				must(0, c.then(l))
			}()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			start := time.Now() // The clock is simulated.
			if status := must(l.Await(ctx, "g")); status.Group.State != c.want || time.Since(start) != c.took {
				t.Errorf("%s: it is %v after %v", name, status.Group.State, time.Since(start))
			}
		})
	}
}
