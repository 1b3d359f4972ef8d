package placement

import (
	"iter"
	"slices"
)

// Steps yields what [Queue.Next] would give if each placement were reserved in l before the next
// step. So the owner can make many changes at once, as in one write to a disk. If some of
// them then fail, the queue sees that in the next ledger that it is shown.
func (q *Queue) Steps(l *Ledger) iter.Seq[Step] {
	return func(yield func(Step) bool) {
		q.notice(l)
		draft := l.Clone()
		for w := q.pick(); w != nil; w = q.pick() {
			step := q.look(w)
			if step.Slots != nil && draft.Reserve(w.ID, w.Holder, w.Request, step.Slots) == nil {
				q.outlook = outlook{ledger: draft.Clone(), presumed: true}
			}
			if !yield(step) {
				return
			}
		}
	}
}

// hasFree reports whether each node has just as much free as in another cluster of the same nodes.
func (c cluster) hasFree(other cluster) bool {
	same := true
	c.byName.changedSince(other.byName, func(name string) {
		a, b := c.byName.get(name), other.byName.get(name)
		same = same && slices.Equal(a.free, b.free) && slices.Equal(a.devices, b.devices)
	})
	return same
}
