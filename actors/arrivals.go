package actors

import (
	"errors"
	"slices"
	"time"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// maxArrival is the most bundles that are planned before their group is acknowledged.
const maxArrival = 64

// errQueue is the scheduler's answer for a group that must take its turn in the queue.
var errQueue = errors.New("it must queue")

// An arrival is a new group, which may be stored and placed by one entry if no other waits. That saves it a write to the disk.
type arrival struct {
	order   *pb.Entry_CreateGroup
	request placement.Request
	done    chan<- error
}

func (l *leaderTree) Create(order *pb.Entry_CreateGroup) error {
	if n := len(order.Request.GetBundles()); n > 0 && n <= maxArrival && l.freeCapacity() != nil {
		if request := ledger.PlacementRequest(order.Request); request.Validate() == nil {
			done := make(chan error, 1)
			l.system.Root.Send(l.root, arrival{order, request, done})
			select {
			case err := <-done:
				if !errors.Is(err, errQueue) {
					return err
				}
			case <-l.ctx.Done(): // To repeat it does no harm.
			}
		}
	}
	return l.config.Commit(&pb.Entry{Decision: &pb.Entry_CreateGroup_{CreateGroup: order}})[0]
}

// freeCapacity returns a copy of the capacity, or nil if some group waits for it.
func (l *leaderTree) freeCapacity() (capacity *placement.Ledger) {
	l.config.Ledger.View(func(s *ledger.State) {
		if !s.AnyWaiting() {
			capacity = s.Capacity.Clone()
		}
	})
	return capacity
}

// placeArrivals commits those that it can place within the time of a batch, and keeps the rest for the
// next step. Once one does not fit, it and all later ones are sent to the queue.
func (a *scheduler) placeArrivals() (more bool) {
	entries, stuck := a.planArrivals()
	var stored []string
	for i, err := range a.config.Commit(entries...) {
		if a.arrivals[i].done <- err; err == nil {
			stored = append(stored, a.arrivals[i].order.Id)
		}
	}
	a.config.Ledger.View(func(s *ledger.State) { stored = slices.DeleteFunc(stored, s.IsWaiting) })
	if len(stored) > 0 {
		a.note(true, "placed", stored...)
	}
	if a.arrivals = a.arrivals[len(entries):]; stuck || len(a.arrivals) == 0 {
		a.queueArrivals()
	}
	return len(a.arrivals) > 0
}

func (a *scheduler) planArrivals() (entries []*pb.Entry, stuck bool) {
	capacity, start := a.freeCapacity(), time.Now()
	if capacity == nil {
		return nil, true
	}
	for _, next := range a.arrivals {
		began := time.Now()
		if began.Sub(start) > batchTime && len(entries) > 0 {
			break
		}
		queue := placement.NewQueue() // Unlike a plan, its look is bounded.
		queue.Add(placement.Entry{ID: next.order.Id, Request: next.request})
		decided, _ := queue.Next(capacity)
		if decided.Slots == nil || capacity.Reserve(next.order.Id, next.order.Id, next.request, decided.Slots) != nil {
			return entries, true
		}
		a.config.Planned(time.Since(began))
		order := &pb.Entry_ReserveGroup{Group: next.order, Bundles: ledger.Bundles(decided.Slots)}
		entries = append(entries, &pb.Entry{Decision: &pb.Entry_ReserveGroup_{ReserveGroup: order}})
	}
	return entries, false
}

func (a *scheduler) queueArrivals() {
	for _, left := range a.arrivals {
		left.done <- errQueue
	}
	a.arrivals = nil
}
