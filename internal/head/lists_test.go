package head

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/placement"
)

// A listReader passes on the id of each group, as fast as the test takes them.
type listReader struct {
	statusStream
	ctx   context.Context
	reads chan string
}

func (r listReader) Context() context.Context { return r.ctx }

func (r listReader) Send(status *pb.GroupStatus) error {
	r.reads <- status.Group.Id
	return nil
}

// lister is a head that holds one copy of its groups at a time.
type lister struct {
	service
	t       *testing.T
	entries uint64
}

func newLister(t *testing.T) *lister {
	h := &head{Config: Config{Timing: timing.Default()}, ledger: ledger.New(), admission: admission{scans: make(turns, 1), copies: make(turns, 1)}}
	return &lister{service: service{head: h}, t: t}
}

func (l *lister) create(ids ...string) {
	for _, id := range ids {
		l.entries++
		request := ledger.RequestRecord(placement.Request{Bundles: []placement.Resources{{placement.CPU: 1}}})
		check(l.t, l.ledger.Apply(l.entries, &pb.Entry{Decision: &pb.Entry_CreateGroup_{CreateGroup: &pb.Entry_CreateGroup{Id: id, Request: request}}}))
	}
}

// ask starts a list, which read takes with a pause after each group.
func (l *lister) ask() (read func(pause time.Duration) (string, error)) {
	r := listReader{ctx: l.t.Context(), reads: make(chan string)}
	var err error
	go func() {
		defer close(r.reads)
		err = l.ListGroups(&pb.Filter{}, r)
	}()
	synctest.Wait()
	return func(pause time.Duration) (ids string, _ error) {
		for id := range r.reads {
			ids += id
			time.Sleep(pause)
		}
		return ids, err
	}
}

func TestASlowReaderGetsAListOfOneMomentAndHoldsUpNoScan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLister(t)
		l.create("d", "c", "b", "a")
		slow := l.ask()
		l.create("e")
		if len(l.admission.scans) > 0 {
			t.Error("a list that is being sent keeps others from scanning")
		}
		if ids, err := slow(l.Timing.Link * 2 / 3); ids != "dcba" || err != nil {
			t.Errorf("the list is %q (%v); want dcba", ids, err)
		}
	})
}

func TestAReaderThatHasStoppedLosesItsList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLister(t)
		l.create("a", "b")
		start, stopped := time.Now(), l.ask()
		if ids, err := l.ask()(0); ids != "ab" || err != nil || time.Since(start) != l.Timing.Link {
			t.Errorf("the next list is %q (%v) after %v; want ab after %v", ids, err, time.Since(start), l.Timing.Link)
		}
		if ids, err := stopped(0); status.Code(err) != codes.Unavailable {
			t.Errorf("the reader that went on got %q (%v); want to be told to ask again", ids, err)
		}
	})
}
