//go:build faults

package network

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/client"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/weights"
)

// overrun is how long after its deadline a call may return, on a busy machine.
const overrun = 3 * time.Second

// within makes a call with a deadline, and fails the test if it outlasts that.
func (s *site) within(limit time.Duration, what string, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(s.Ctx, limit)
	defer cancel()
	alarm := time.AfterFunc(limit+overrun, func() { s.Errorf("%s has outlasted its context by %v", what, overrun) })
	defer alarm.Stop()
	return call(ctx)
}

// A service drives three replicas, each on a node of its own.
type service struct {
	*site
	group    *client.Group
	replicas client.Actors
	// turn numbers the versions and the requests.
	turn uint64
}

func (s *site) startService() *service {
	s.Helper()
	request := placement.Request{Name: "service", Strategy: placement.StrictSpread, Bundles: placement.Repeat(3, placement.Resources{"GPU": 1})}
	group, err := s.client.Reserve(s.Ctx, request)
	s.Check(err)
	replicas, err := group.Spawn(s.Ctx, "replica", client.WithBinary(s.program), client.WithMaxRestarts(math.MaxInt16))
	s.Check(err)
	return &service{site: s, group: group, replicas: replicas}
}

// stillHeld checks that the lease on the group has not run out.
func (v *service) stillHeld() {
	v.Helper()
	if info, err := v.group.Info(v.Ctx); err != nil || info.State == client.GroupRemoved {
		v.Fatalf("a live client has lost its group: %s, %v", info.Reason, err)
	}
}

// chores are the kinds of work that a service does, one at a time.
var chores = []struct {
	name string
	do   func(*service, context.Context) error
}{{"actor calls", (*service).call}, {"weight updates", (*service).update}, {"cache transfers", (*service).transfer}}

// round does each chore once, and counts those that succeed.
func (v *service) round(limit time.Duration, count func(chore string)) (failures error) {
	for _, chore := range chores {
		v.turn++
		err := v.within(limit, chore.name, func(ctx context.Context) error { return chore.do(v, ctx) })
		if _, named := errors.AsType[*client.ActorError](err); err == nil {
			count(chore.name)
		} else if failures = errors.Join(failures, fmt.Errorf("%s: %w", chore.name, err)); !named {
			v.Errorf("%s: the error names no actor: %v", chore.name, err)
		}
	}
	return failures
}

// serve does rounds for a while, and at least one. None may fail.
func (v *service) serve(period time.Duration) {
	v.Helper()
	for end := time.Now().Add(period); ; time.Sleep(min(500*time.Millisecond, time.Until(end))) {
		if v.Check(v.round(time.Minute, func(string) {})); time.Now().After(end) {
			return
		}
	}
}

// recovers waits for a round without failures. The first after a fault may find links broken.
func (v *service) recovers() {
	v.Helper()
	v.await(func() error { return v.round(time.Minute, func(string) {}) })
}

func (v *service) call(ctx context.Context) error {
	text := fmt.Sprint("call ", v.turn)
	answers, err := client.CallAll[string](ctx, v.replicas, echo{text})
	for _, answer := range answers {
		if err == nil && answer != text {
			v.Errorf("%q was answered with %q", text, answer)
		}
	}
	return err
}

func (v *service) update(ctx context.Context) error {
	offer, err := client.Call[weights.Offer](ctx, v.replicas[0], publish{v.turn})
	if err != nil {
		return err
	}
	_, failure := client.CallAll[done](ctx, v.replicas[1:], load{offer})
	held, err := client.CallAll[uint64](ctx, v.replicas[1:], holding{})
	if err != nil {
		return errors.Join(failure, err)
	}
	// A rank that has restarted, or cannot know what the other holds, has no version.
	versions := slices.Compact(slices.DeleteFunc(slices.Clone(held), func(version uint64) bool { return version == 0 }))
	if len(versions) > 1 || failure == nil && len(versions) == 1 && versions[0] != v.turn {
		v.Errorf("the ranks hold the versions %v, after an update to %d that ended with %v", held, v.turn, failure)
	}
	return failure
}

func (v *service) transfer(ctx context.Context) error {
	id, to := fmt.Sprint("request-", v.turn), 1+int(v.turn%2)
	ends, ctx := errgroup.WithContext(ctx)
	for rank, request := range map[int]any{0: push{id, to}, to: receive{id}} {
		ends.Go(func() error {
			_, err := client.Call[done](ctx, v.replicas[rank], request)
			return err
		})
	}
	return ends.Wait()
}
