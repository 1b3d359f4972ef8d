package ledger

import (
	"context"

	"github.com/muster/muster/internal/pb"
)

// Watch passes a group's status to send, now and after each change, until ctx
// ends or send fails. A slow send skips states, and holds up nobody.
func (l *Ledger) Watch(ctx context.Context, id string, send func(*pb.GroupStatus) error) error {
	changed, stop := l.changesOf(id)
	defer stop()
	for {
		status, err := l.statusOf(id)
		if err == nil {
			err = send(status)
		}
		if err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Await returns a group's status once that is complete or removed, or says why it has no place, or else when ctx ends.
func (l *Ledger) Await(ctx context.Context, id string) (*pb.GroupStatus, error) {
	changed, stop := l.changesOf(id)
	defer stop()
	for ctx.Err() == nil && l.underWay(id) {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return l.statusOf(id)
}

// Complete reports a group that holds all that it has asked for.
func Complete(group *pb.Group) bool { return group.State == pb.Group_CREATED && !Growing(group) }

func (l *Ledger) underWay(id string) (underWay bool) {
	l.View(func(s *State) {
		l.notes.Lock()
		defer l.notes.Unlock()
		group := s.Groups[id]
		underWay = group != nil && group.State != pb.Group_REMOVED && !Complete(group) && l.waits[id].place.Reason == ""
	})
	return underWay
}

func (l *Ledger) statusOf(id string) (status *pb.GroupStatus, err error) {
	l.View(func(s *State) {
		var group *pb.Group
		if group, err = s.FindGroup(id); err == nil {
			status = l.Status(s, group)
			status.LogNodes = s.logNodes(group)
		}
	})
	return status, err
}

// changesOf returns a channel that has a value whenever a group has changed since the last was taken.
func (l *Ledger) changesOf(id string) (_ <-chan struct{}, stop func()) {
	changed := make(chan struct{}, 1)
	l.notes.Lock()
	defer l.notes.Unlock()
	if l.watchers[id] == nil {
		l.watchers[id] = map[chan struct{}]struct{}{}
	}
	l.watchers[id][changed] = struct{}{}
	return changed, func() {
		l.notes.Lock()
		defer l.notes.Unlock()
		if delete(l.watchers[id], changed); len(l.watchers[id]) == 0 {
			delete(l.watchers, id)
		}
	}
}
