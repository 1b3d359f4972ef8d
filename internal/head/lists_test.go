package head

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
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

func TestAListIsOfOneMomentAndASlowReaderKeepsItsTurnBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := service{head: &head{ledger: ledger.New(), admission: admission{pb.Head_ListNodes_FullMethodName: make(chan struct{}, 1)}}}
		create := func(index uint64, id string) {
			request := ledger.RequestRecord(placement.Request{Bundles: []placement.Resources{{placement.CPU: 1}}})
			check(t, s.ledger.Apply(index, &pb.Entry{Decision: &pb.Entry_CreateGroup_{CreateGroup: &pb.Entry_CreateGroup{Id: id, Request: request}}}))
		}
		var lists sync.WaitGroup
		defer lists.Wait()
		list := func() (read func() string) {
			r := listReader{ctx: t.Context(), reads: make(chan string)}
			lists.Go(func() {
				defer close(r.reads)
				check(t, s.ListGroups(&pb.Filter{}, r))
			})
			synctest.Wait()
			return func() (ids string) {
				for id := range r.reads {
					ids += id
				}
				return ids
			}
		}
		create(1, "b")
		create(2, "a")
		start, slow := time.Now(), list()
		create(3, "c")
		if ids := list()(); ids != "bac" || time.Since(start) != sendingTurn {
			t.Errorf("the second list is %q after %v; want bac after %v", ids, time.Since(start), sendingTurn)
		}
		if ids := slow(); ids != "ba" {
			t.Errorf("the slow list is %q; want ba", ids)
		}
	})
}
