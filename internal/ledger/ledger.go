package ledger

import (
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// Ledger shares a State between the log that writes it and all who read it.
// Beside it, it keeps why groups wait, which each leader works out anew.
type Ledger struct {
	mu         sync.RWMutex
	state      *State
	subscriber func(Change)

	notes     sync.Mutex // Taken after mu.
	waits     map[string]waits
	watchers  map[string]map[chan struct{}]struct{}
	fresh     freshWaits
	waitBegan chan struct{}
	// news is nil unless somebody waits for events.
	news chan struct{}
}

// waits are why a group has no place, and why its place is not confirmed.
type waits struct {
	place   placement.Wait
	confirm string
}

// New returns an empty ledger.
func New() *Ledger {
	return &Ledger{state: NewState(), waits: map[string]waits{}, watchers: map[string]map[chan struct{}]struct{}{}, waitBegan: make(chan struct{}, 1)}
}

// Apply takes the next entry of the log.
func (l *Ledger) Apply(index uint64, entry *pb.Entry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	change, err := l.state.Apply(index, entry)
	for _, id := range change.Groups {
		l.note(id, func(w *waits) bool {
			if !l.state.IsWaiting(id) {
				w.place = placement.Wait{}
			}
			if group := l.state.Groups[id]; group == nil || !Unconfirmed(group) {
				w.confirm = ""
			}
			return true
		})
	}
	if len(l.state.told) > 0 {
		l.wakeFollowers()
	}
	if l.subscriber != nil {
		l.subscriber(change)
	}
	return err
}

// Replace puts a restored state in place of the present one. A leader is never asked to.
func (l *Ledger) Replace(state *State) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = state
	l.wakeFollowers()
}

// View calls read with the state, which does not change meanwhile.
func (l *Ledger) View(read func(*State)) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	read(l.state)
}

// Subscribe has each later change passed to subscriber, in order. It must not block, or use the ledger.
func (l *Ledger) Subscribe(subscriber func(Change)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.subscriber = subscriber
}

// ExplainPlacement says why a group has no place. Call it in the View that found out.
func (l *Ledger) ExplainPlacement(id string, wait placement.Wait) {
	l.note(id, func(w *waits) bool {
		if w.place.Reason == "" || w.place.Infeasible != wait.Infeasible {
			l.noteFresh(id)
		}
		changed := w.place != wait
		w.place = wait
		return changed
	})
}

// ExplainConfirmation says why a placed group is not yet CREATED. Call it in the View that found out.
func (l *Ledger) ExplainConfirmation(id, reason string) {
	l.note(id, func(w *waits) bool {
		changed := w.confirm != reason
		w.confirm = reason
		return changed
	})
}

// note edits why a group waits, and wakes its watchers if edit reports a change.
func (l *Ledger) note(id string, edit func(*waits) bool) {
	l.notes.Lock()
	defer l.notes.Unlock()
	w := l.waits[id]
	if !edit(&w) {
		return
	}
	if l.waits[id] = w; w == (waits{}) {
		delete(l.waits, id)
	}
	for watcher := range l.watchers[id] {
		select {
		case watcher <- struct{}{}:
		default:
		}
	}
}

// Status returns all that is known of a group, which may be kept but not changed. Call it in a View.
func (l *Ledger) Status(s *State, group *pb.Group) *pb.GroupStatus {
	status := &pb.GroupStatus{Group: frozen(group), Job: proto.CloneOf(s.Jobs[group.Id]), Index: s.Index}
	l.notes.Lock()
	w := l.waits[group.Id]
	l.notes.Unlock()
	status.Reason = w.confirm
	if s.IsWaiting(group.Id) {
		status.Reason, status.Infeasible = w.place.Reason, w.place.Infeasible
		if status.Reason != "" && group.State == pb.Group_CREATED && Growing(group) {
			status.Reason = "to grow, " + status.Reason
		}
	} else if reason := departure(group); reason != "" {
		status.Reason = reason
	}
	status.SimulatedNodes = s.Simulated(group.Bundles)
	return status
}

// logNodes returns the nodes that may hold lines of a group's log.
func (s *State) logNodes(group *pb.Group) (nodes []*pb.Node) {
	for _, name := range s.Groups[LogOf(group)].GetLogNodes() {
		node := s.Nodes[name]
		nodes = append(nodes, &pb.Node{Name: name, Address: node.GetAddress(), State: node.GetState()})
	}
	return nodes
}

// Simulated returns the nodes of bundles whose GPUs are simulated, sorted.
func (s *State) Simulated(bundles []*pb.Bundle) []string {
	var names []string
	for i, bundle := range bundles {
		if i > 0 && bundle.Node == bundles[i-1].Node {
			continue
		}
		if gpus := s.Nodes[bundle.Node].GetGpus(); len(gpus) > 0 && gpus[0].Simulated {
			names = append(names, bundle.Node)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
