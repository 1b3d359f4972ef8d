package placement

import (
	"cmp"
	"context"
)

// An Entry is a group that waits for some or all of its bundles.
type Entry struct {
	// ID and Holder are as for [Ledger.Reserve].
	ID, Holder string
	// Request must be valid, and must not change while it is queued.
	Request Request
	// Age orders groups of one priority, and Serial those of one age. Lower is older.
	Age, Serial uint64
	// Repair puts the group before the others of its priority.
	Repair bool
	// Kept is nil for a new group. To repair one that has lost a node, it has a slot for each bundle, with the lost
	// ones emptied. The others, which the ledger must already hold, come back as they are, and count towards the strategy.
	Kept []Slot
	// Skip is empty, or says for each bundle that it is to get no place.
	Skip []bool
	// Fallbacks lists sets of bundles that are worth placing alone while the whole does not fit, the best first.
	Fallbacks [][]int
	// Creators holds the ids of the groups with whose workers this one ends. It preempts none of them.
	Creators []string
}

// Compare orders entries as the queue does.
func (e Entry) Compare(o Entry) int { return e.order(&o) }

func (e *Entry) order(o *Entry) int {
	return cmp.Or(cmp.Compare(o.Request.Priority, e.Request.Priority), compareBools(o.Repair, e.Repair),
		cmp.Compare(e.Age, o.Age), cmp.Compare(e.Serial, o.Serial), cmp.Compare(e.ID, o.ID))
}

// A Step is what the queue has decided for one group. All but ID may be empty.
type Step struct {
	ID string
	// Slots is the group's place. It has left the queue, and must be reserved before the next call of [Queue.Next].
	Slots []Slot
	// Victims are the groups to preempt for it. They count as leaving from now on.
	Victims []string
	// Wait says why it waits, if that was looked into.
	Wait *Wait
}

// A Queue decides which of the waiting groups a [Ledger] serves next.
//
// The order is by priority, then repairs, then age. The first group that has to
// wait earmarks the nodes that are nearest to fitting it, and later groups go
// anywhere else at once. A group that is infeasible, or for which the solver has
// no answer, earmarks nothing.
//
// A Queue only proposes. Its owner makes each step's change to the ledger, and
// calls [Queue.Next] until it has no more to say.
type Queue struct {
	waiters map[string]*waiter
	// These are in queue order.
	all    *roll
	active *roll // Those that are not parked.
	fresh  *roll // Those that are owed a look, and a reason.
	marked *roll // Those with an earmark.
	lines  map[string]*line

	leaving table[bool]
	outlook outlook

	sweep sweep

	// refreshed is the last that Refresh looked at.
	refreshed *waiter
	// searches holds the hard ones that wait for a Search, in the order in which they asked.
	searches []*waiter
}

// A version is all that a reason depends on: the ledger's moment, and the sweep, of which each change of earmarks brings a new one.
type version struct {
	moment
	sweep int
}

func (q *Queue) version() version { return version{q.outlook.ledger.moment, q.sweep.number} }

// NewQueue returns an empty queue.
func NewQueue() *Queue { return &Queue{waiters: map[string]*waiter{}, lines: map[string]*line{}} }

// Add queues a group, in place of any with its id.
func (q *Queue) Add(e Entry) {
	q.Remove(e.ID)
	w := &waiter{Entry: e, signature: e.signature()}
	q.waiters[e.ID] = w
	q.all, q.active, q.fresh = q.all.with(w), q.active.with(w), q.fresh.with(w)
}

// Remove takes a group out of the queue, if it is there.
func (q *Queue) Remove(id string) {
	w := q.waiters[id]
	if w == nil {
		return
	}
	if w.search != nil {
		w.search.cancel()
	}
	q.setMark(w, nil)
	q.leaveLine(w)
	delete(q.waiters, id)
	q.all, q.active, q.fresh = q.all.without(w), q.active.without(w), q.fresh.without(w)
}

// SetLeaving says whether a group that holds bundles is being preempted. Its
// room is counted on, so that no other is preempted in its place.
func (q *Queue) SetLeaving(id string, leaving bool) {
	if q.leaving.get(id) == leaving {
		return
	}
	if q.leaving = q.leaving.without(id); leaving {
		q.leaving = q.leaving.with(id, true)
	}
	q.outlook.forget()
	q.sweep.gains.anywhere = true
	q.sweep.rewind(nil)
}

// Next looks at one group. It reports false if nothing is to be done until the ledger or the queue changes.
// Its work is bounded: a group that needs more is left to [Queue.Search].
func (q *Queue) Next(l *Ledger) (Step, bool) {
	q.notice(l)
	if w := q.pick(); w != nil {
		return q.look(w), true
	}
	return Step{}, false
}

// pick returns the group whose turn it is, or nil.
func (q *Queue) pick() *waiter {
	w := front(q.fresh)
	if next := q.nextInSweep(); next != nil && (w == nil || next.compare(w) <= 0) {
		w, q.sweep.cursor = next, next
	}
	return w
}

// notice catches up with the ledger.
func (q *Queue) notice(l *Ledger) {
	before, presumed := q.outlook.ledger, q.outlook.presumed
	if before != nil && before.moment == l.moment && !presumed {
		return
	}
	q.outlook = outlook{ledger: l.Clone()}
	if before != nil && before.refits == l.refits {
		if before.gains != l.gains || presumed && !l.now.hasFree(before.now) {
			l.now.byName.changedSince(before.now.byName, q.sweep.gains.add)
			q.sweep.rewind(nil)
		}
		return
	}
	q.sweep.gains.anywhere = true
	q.sweep.rewind(nil)
	for w := range q.marked.all() {
		q.setMark(w, nil)
	}
	for w := range q.all.all() {
		if w.parked {
			q.fresh = q.fresh.with(w)
		}
	}
}

// marksBefore returns the earmarks of those ahead of w, or all if w is nil.
func (q *Queue) marksBefore(w *waiter) (marks []*earmark) {
	for o := range q.marked.all() {
		if w != nil && o.compare(w) >= 0 {
			break
		}
		marks = append(marks, o.mark)
	}
	return marks
}

func (q *Queue) inquiry(w *waiter) inquiry {
	ahead, l := q.marksBefore(w), q.outlook.ledger
	return inquiry{
		Entry: w.Entry, ledger: l, leaving: q.leaving, ahead: ahead, open: q.outlook.behind(ahead), mark: w.mark,
		gains: gains{anywhere: q.sweep.gains.anywhere || w.hard, nodes: q.sweep.gains.nodes}, feasible: w.feasibleAt == l.refits+1,
	}
}

const (
	// quickSteps bounds a look. It leaves room for a bounded search on the cluster and another on the idle one.
	quickSteps = 3 * maxSearchSteps
	// hardSteps is what a look may take of a group that goes on waiting, before Search takes over.
	hardSteps = maxSearchSteps / 2
)

// look judges a group.
func (q *Queue) look(w *waiter) Step {
	in := q.inquiry(w)
	if in.explain = w == front(q.fresh); in.explain {
		q.fresh = q.fresh.without(w)
	}
	e := newEffort(context.Background())
	if in.feasible && !in.explain && w.mark == nil && len(in.ahead) > 0 {
		// What it lacked is there now. It often lacks something else, which is quicker to see than that it does not fit.
		if lack := e.lackOn(q.outlook.atBest(q.leaving, in.ahead, w.Request.Priority), w.wants); lack.shape != nil {
			return q.conclude(w, verdict{wants: w.wants, lack: lack})
		}
	}
	if w.hard {
		return q.lookHard(w, in)
	}
	w.found = nil
	// Many that wait are alike, and then so is their fate.
	kind := likeWaiters{w.signature, len(in.ahead)}
	if v, known := q.outlook.verdicts[kind]; known {
		return q.conclude(w, v)
	}
	e.limit = quickSteps
	v := e.judge(in)
	if w.hard = e.steps > hardSteps; e.abandoned {
		return q.lookHard(w, in)
	}
	if v.wait != nil && v.mark == nil && w.mark == nil && !w.hard {
		q.outlook.remember(kind, v)
	}
	return q.conclude(w, v)
}

// conclude acts on a verdict.
func (q *Queue) conclude(w *waiter, v verdict) Step {
	step := Step{ID: w.ID, Slots: v.slots, Victims: v.victims, Wait: v.wait}
	if v.slots != nil {
		if _, overtakes := q.marked.first(w.after(), nil); overtakes { // It may take what is earmarked.
			q.sweep.gains.anywhere = true
			q.sweep.rewind(w)
		}
		q.Remove(w.ID)
		return step
	}
	q.setMark(w, v.mark)
	q.leaveLine(w)
	for _, id := range v.victims {
		q.SetLeaving(id, true)
	}
	if v.wait != nil {
		step.Wait, w.explainedAt = new(*v.wait), q.version()
	}
	infeasible, wasParked := v.wait != nil && v.wait.Infeasible, w.parked
	if w.parked = infeasible && len(w.Fallbacks) == 0; w.parked {
		q.active = q.active.without(w)
		return step
	} else if wasParked {
		q.active = q.active.with(w)
	}
	// One that has an earmark may have it for a fallback alone.
	if w.wants, w.feasibleAt = v.wants, 0; !infeasible && len(w.Fallbacks) == 0 {
		w.feasibleAt = q.outlook.ledger.refits + 1
	}
	q.joinLine(w, v.lack)
	if w.mark == nil && !w.hard {
		w.line.refusedIn = q.sweep.number
	}
	return step
}

// setMark changes a group's earmark, which changes what is left for those behind it.
func (q *Queue) setMark(w *waiter, mark *earmark) {
	if w.mark == mark {
		return
	}
	if w.mark != nil {
		for _, c := range w.mark.claims {
			q.sweep.gains.add(c.node.name)
		}
	}
	if w.mark, q.marked = mark, q.marked.without(w); mark != nil {
		q.marked = q.marked.with(w)
	}
	q.outlook.forget()
	q.sweep.rewind(w)
}

func (q *Queue) joinLine(w *waiter, lack lack) {
	l, m := lineFor(w, lack, q.outlook.ledger.now.traits)
	w.line = cmp.Or(q.lines[l.key], l)
	w.line.members, q.lines[l.key] = w.line.members.with(m), w.line
}

func (q *Queue) leaveLine(w *waiter) {
	if l := w.line; l != nil {
		if w.line, l.members = nil, l.members.without(member{waiter: w}); l.members == nil {
			delete(q.lines, l.key)
		}
	}
}

// Refresh has [Queue.Next] give new reasons to at most n groups. Next passes over those that cannot be
// placed, so their reasons grow old; an owner with time to spare calls Refresh. It reports whether any were old.
func (q *Queue) Refresh(n int) bool {
	if q.outlook.ledger == nil {
		return false
	}
	now, left := q.version(), n
	for range len(q.waiters) {
		w, ok := q.all.first(q.refreshed.after(), nil)
		if !ok {
			w = front(q.all)
		}
		if q.refreshed = w; w.explainedAt != now && !w.parked && w.search == nil && !w.wanted {
			q.fresh = q.fresh.with(w)
			if left--; left <= 0 {
				break
			}
		}
	}
	return left < n
}
