package placement

import (
	"context"
	"slices"
)

// An outlook is what a queue has worked out about the ledger at one moment, with its present earmarks.
type outlook struct {
	ledger *Ledger
	// presumed means that the ledger has reservations that the owner has yet to make.
	presumed bool
	// open holds the cluster behind the first so many earmarks.
	open []cluster
	// priorities holds those of the preemptible groups, ascending, and best the cluster without those of the first so many.
	priorities []int
	best       map[[2]int]cluster
	verdicts   map[likeWaiters]verdict
}

// likeWaiters have one request, and as many earmarks ahead of them.
type likeWaiters struct {
	signature string
	ahead     int
}

// forget drops all that depends on earmarks, or on who is leaving.
func (o *outlook) forget() { *o = outlook{ledger: o.ledger, presumed: o.presumed} }

func (o *outlook) remember(kind likeWaiters, v verdict) {
	if o.verdicts == nil {
		o.verdicts = map[likeWaiters]verdict{}
	}
	o.verdicts[kind] = v
}

// behind takes the first of the queue's earmarks.
func (o *outlook) behind(marks []*earmark) cluster {
	if o.open == nil {
		o.open = []cluster{o.ledger.now}
	}
	for n := len(o.open) - 1; n < len(marks); n++ {
		o.open = append(o.open, o.open[n].behind(marks[n:n+1]))
	}
	return o.open[len(marks)]
}

// atBest is behind, once all that a priority may preempt is gone.
func (o *outlook) atBest(leaving table[bool], marks []*earmark, priority int) cluster {
	if o.best == nil {
		o.best = map[[2]int]cluster{}
		for g := range o.ledger.preemptible.values() {
			if i, known := slices.BinarySearch(o.priorities, g.priority); !known {
				o.priorities = slices.Insert(o.priorities, i, g.priority)
			}
		}
	}
	lower, _ := slices.BinarySearch(o.priorities, priority)
	if lower == 0 && leaving.root == nil {
		return o.behind(marks)
	}
	c, known := o.best[[2]int{lower, len(marks)}]
	if !known {
		vacated, candidates := o.ledger.vacated(leaving, priority)
		c = vacated.less(candidates).behind(marks)
		o.best[[2]int{lower, len(marks)}] = c
	}
	return c
}

// Earmarks are those of a queue at one moment. Any goroutine may use them. The zero value has none.
type Earmarks struct {
	marks   []*earmark
	leaving table[bool]
}

// Earmarks returns what the waiting groups keep others off.
func (q *Queue) Earmarks() Earmarks { return Earmarks{q.marksBefore(nil), q.leaving} }

// Plan is [Ledger.Plan] for a request that joins the queue now. It fails if the request is malformed, or ctx ends.
func (m Earmarks) Plan(ctx context.Context, l *Ledger, req Request) ([]Slot, *Wait, error) {
	if err := req.Validate(); err != nil {
		return nil, nil, err
	}
	ahead := slices.DeleteFunc(slices.Clone(m.marks), func(mark *earmark) bool { return mark.priority < req.Priority })
	e := newEffort(ctx)
	v := e.judge(inquiry{Entry: Entry{Request: req}, ledger: l, leaving: m.leaving, ahead: ahead, open: l.now.behind(ahead), explain: true, preview: true})
	if e.abandoned {
		return nil, nil, context.Cause(ctx)
	}
	return v.slots, v.wait, nil
}
