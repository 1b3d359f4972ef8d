package ledger

import (
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/wording"
)

// Why a group waits is the leader's finding, and changes with every release. To make an event of
// it, the leader commits the reason once for each wait, and again if it turns feasible or infeasible.

// maxFreshWaits is how many groups that begin to wait at about one time get an event each.
const maxFreshWaits = 256

// freshWaits are the waits that have no event yet.
type freshWaits struct {
	ids  []string
	more uint32
}

// noteFresh needs the notes to be locked.
func (l *Ledger) noteFresh(id string) {
	if len(l.fresh.ids) < maxFreshWaits {
		l.fresh.ids = append(l.fresh.ids, id)
	} else {
		l.fresh.more++
	}
	select {
	case l.waitBegan <- struct{}{}:
	default:
	}
}

// WaitBegan yields when TellWaits may have an entry.
func (l *Ledger) WaitBegan() <-chan struct{} { return l.waitBegan }

// TellWaits returns the entry for the groups that have begun to wait since the last call and still do, or nil.
func (l *Ledger) TellWaits() *pb.Entry {
	l.notes.Lock()
	defer l.notes.Unlock()
	order, told := &pb.Entry_TellWaits{More: l.fresh.more}, map[string]bool{}
	for _, id := range l.fresh.ids {
		if wait := l.waits[id].place; wait.Reason != "" && !told[id] {
			order.Waits, told[id] = append(order.Waits, &pb.Entry_TellWaits_Wait{Id: id, Reason: clip(wait.Reason), Infeasible: wait.Infeasible}), true
		}
	}
	if l.fresh = (freshWaits{}); len(order.Waits) == 0 && order.More == 0 {
		return nil
	}
	return &pb.Entry{Decision: &pb.Entry_TellWaits_{TellWaits: order}}
}

func (s *State) tellWaits(order *pb.Entry_TellWaits) {
	for _, wait := range order.Waits {
		switch {
		case !s.IsWaiting(wait.Id):
		case wait.Infeasible:
			s.tell(s.Groups[wait.Id], "waiting", warning, "waits, and would not fit even if the cluster were idle: "+wait.Reason)
		default:
			s.tell(s.Groups[wait.Id], "waiting", info, "waits: "+wait.Reason)
		}
	}
	if order.More > 0 {
		s.told = append(s.told, &pb.Event{
			Kind: "waiting", Message: wording.Count(int(order.More), "other group") + " began to wait at the same time; `muster demand` says why",
		})
	}
}
