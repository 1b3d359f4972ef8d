package dashboard

import (
	"context"
	"net/http"
	"sync"
	"time"
)

const (
	quickest = time.Second
	slowest  = 30 * time.Second
	// rest is how many times as long as a gathering took the feed waits before the next.
	rest = 9
)

// A feed gathers pictures for all viewers, and only while there is one.
type feed struct {
	// run shows each new picture, until its context ends.
	run func(ctx context.Context, show func(picture))

	mu      sync.Mutex
	viewers int
	reel    *reel
}

// A reel is one spell of gathering.
type reel struct {
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	picture picture
	changed chan struct{}
}

// join starts the gathering if it must. The last viewer's leave ends it, and waits for that.
func (f *feed) join() (r *reel, leave func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.viewers++; f.viewers == 1 {
		ctx, stop := context.WithCancel(context.Background())
		started := &reel{stop: stop, changed: make(chan struct{})}
		started.running.Go(func() { f.run(ctx, started.show) })
		f.reel = started
	}
	return f.reel, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.viewers--; f.viewers == 0 {
			f.reel.stop()
			f.reel.running.Wait()
			f.reel = nil
		}
	}
}

func (r *reel) show(p picture) {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.changed)
	r.picture, r.changed = p, make(chan struct{})
}

func (r *reel) latest() (picture, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.picture, r.changed
}

// serve sends a whole picture, and then what changes. A slow viewer skips pictures, and holds up nobody.
func (f *feed) serve(to stream, request *http.Request) {
	r, leave := f.join()
	defer leave()
	var sent picture
	for {
		latest, changed := r.latest()
		if to.send(latest.since(sent)) != nil {
			return
		}
		sent = latest
		select {
		case <-changed:
		case <-time.After(heartbeat):
		case <-request.Context().Done():
			return
		}
	}
}

// interval keeps gathering to a tenth of the time, so that watching does not slow a large cluster.
func interval(took time.Duration) time.Duration { return min(max(rest*took, quickest), slowest) }
