package kvcache

import (
	"fmt"

	"github.com/muster/muster/internal/pb/datapb"
)

// maxLoad bounds the memory that one link's peer can take up unasked, with early
// legs and with pulls by key. Each counts as the size of its notice, or as minLoad.
const (
	maxLoad = 64 << 20
	minLoad = 16 << 10
)

// An early leg is a push that has come before its Expect, or a pull before its
// Offer: the two ranks are told at once, and race. It waits until its peer gives up.
type early struct {
	notice *datapb.CacheNotice
	load   int
}

func (w *early) request() string {
	if ask := w.notice.GetAsk(); ask != nil {
		return ask.Request
	}
	return w.notice.GetBegin().GetRequest()
}

// The methods below need the engine's mutex.

// open takes the first notice of a leg that the peer starts.
func (l *link) open(notice *datapb.CacheNotice, size int) error {
	number, asks := notice.Leg, notice.GetAsk() != nil
	if asks != (number%2 == pulled) || l.early[number] != nil || asks && l.outbound[number] != nil || !asks && l.inbound[number] != nil {
		return fmt.Errorf("it started leg %d, a number that is not free", number)
	}
	w := &early{notice: notice, load: max(size, minLoad)}
	if l.settle(w) {
		return nil
	}
	if err := l.carry(w.load); err != nil {
		l.refuse(w, err)
	} else {
		l.early[number] = w
	}
	return nil
}

func (l *link) carry(load int) error {
	if l.load+load > maxLoad {
		return fmt.Errorf("all the room that %s has for early requests and pulls by key from %s is %w; have fewer under way than %d, with less than %d MiB of notices",
			l.engine.id, l.peer, ErrBusy, maxLoad/minLoad, maxLoad>>20)
	}
	l.load += load
	return nil
}

// settle gives a leg to its transfer, or refuses it, unless it has to wait.
func (l *link) settle(w *early) bool {
	var taken bool
	var err error
	if ask := w.notice.GetAsk(); ask != nil {
		taken, err = l.serve(w.notice.Leg, ask, w.load)
	} else {
		taken, err = l.admit(w.notice.Leg, w.notice.GetBegin())
	}
	if err != nil {
		l.refuse(w, err)
	}
	return taken || err != nil
}

func (l *link) refuse(w *early, cause error) {
	if w.notice.GetAsk() != nil {
		l.abortAsSource(w.notice.Leg, cause)
	} else {
		l.abortAsDestination(w.notice.Leg, cause)
	}
}

func (l *link) abortAsSource(number uint64, cause error) {
	l.post(&datapb.CacheNotice{Leg: number, Step: &datapb.CacheNotice_SourceAbort{SourceAbort: encodeAbort(cause)}})
}

func (l *link) abortAsDestination(number uint64, cause error) {
	l.post(&datapb.CacheNotice{Leg: number, Step: &datapb.CacheNotice_DestinationAbort{DestinationAbort: encodeAbort(cause)}})
}

func (l *link) forgetEarly(number uint64) {
	if w := l.early[number]; w != nil {
		l.load -= w.load
		delete(l.early, number)
	}
}

// retryEarly settles those of the chosen legs that need no longer wait.
func (e *Engine) retryEarly(chosen func(*early) bool) {
	for _, links := range e.links {
		for _, l := range links {
			for number, w := range l.early {
				if chosen(w) && l.settle(w) {
					l.forgetEarly(number)
				}
			}
		}
	}
}

// wake settles the early legs of an Expect or an Offer that has just been set up.
func (t *transfer) wake() {
	e := t.cache.engine
	e.missed.forget(missedKey{t.work, t.id})
	e.retryEarly(func(w *early) bool { return w.request() == t.id && (w.notice.GetAsk() != nil) == (t.work == Prefill) })
}
