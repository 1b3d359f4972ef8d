package client

import (
	"sync"
	"time"
)

// quiet is how long something may wait before it says why.
const quiet = time.Second

func oneAtATime(notice func(string)) func(string) {
	if notice == nil {
		return func(string) {}
	}
	var mu sync.Mutex
	return func(text string) {
		mu.Lock()
		defer mu.Unlock()
		notice(text)
	}
}

// explainer says why one operation waits, each time that the reason has changed and then stood for a while.
type explainer struct {
	notice func(string)

	mu           sync.Mutex
	reason, said string
	timer        *time.Timer
}

// because sets the present reason. An empty one means that there is nothing to say.
func (e *explainer) because(reason string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.reason = reason; e.timer == nil && reason != "" && reason != e.said {
		e.timer = time.AfterFunc(quiet, e.speak)
	}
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
}
