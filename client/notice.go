package client

import (
	"sync"
	"time"
)

// quiet is how long something may wait before it says why.
const quiet = time.Second

// voice is how a client speaks to its user. progress may be nil.
type voice struct {
	notice   func(string)
	progress func(Progress)
}

func newVoice(o options) voice {
	v := voice{notice: func(string) {}}
	if o.notice != nil {
		v.notice = oneAtATime(o.notice)
	}
	if o.progress != nil {
		v.progress = oneAtATime(o.progress)
	}
	return v
}

func oneAtATime[T any](tell func(T)) func(T) {
	var mu sync.Mutex
	return func(news T) {
		mu.Lock()
		defer mu.Unlock()
		tell(news)
	}
}

// explainer says why one operation waits, each time that the reason has changed and then stood for a while.
// If the user takes progress, it reports each change at once instead.
type explainer struct {
	voice

	mu           sync.Mutex
	reason, said string
	timer        *time.Timer
	reported     Progress
}

// because sets the present reason. An empty one means that there is nothing to say.
func (e *explainer) because(reason string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.progress != nil {
		e.report(func(p *Progress) { p.Text = reason })
	} else if e.reason = reason; e.timer == nil && reason != "" && reason != e.said {
		e.timer = time.AfterFunc(quiet, e.speak)
	}
}

// doing is because for what is worth showing as progress, but not worth a notice.
func (e *explainer) doing(text string) {
	if e.progress != nil {
		e.because(text)
	}
}

// count says how far a transfer has got.
func (e *explainer) count(bytes, total int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.progress != nil {
		e.report(func(p *Progress) { p.Bytes, p.Total = bytes, total })
	}
}

// report passes on what edit has changed. The explainer is locked.
func (e *explainer) report(edit func(*Progress)) {
	before := e.reported
	if edit(&e.reported); e.reported == before {
		return
	}
	if e.reported.ID == 0 {
		e.reported.ID = progressIDs.Add(1)
	}
	e.progress(e.reported)
}

func (e *explainer) speak() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.timer = nil; e.reason != "" && e.reason != e.said {
		e.said = e.reason
		e.notice(e.reason)
	}
}

// stop ends the wait. Nothing is said once it has returned.
func (e *explainer) stop() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.reason = ""; e.timer != nil {
		e.timer.Stop()
	}
	if e.reported.ID != 0 {
		e.report(func(p *Progress) { p.Done = true })
	}
}
