//go:build linux && cgo

package driver

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/timing"
)

const (
	// pollEvery bounds the time for which a fault that raises no event goes unseen.
	pollEvery = 5 * time.Second
	// waitAtMost bounds a wait in NVML, which no context can end.
	waitAtMost = 500 * time.Millisecond

	watchedEvents = nvml.EventTypeXidCriticalError | nvml.EventTypeDoubleBitEccError
)

// A watcher follows the GPUs that are still healthy.
type watcher struct {
	healthy []opened
	fail    func(index int, cause string)
	log     *zap.Logger
	// logged holds the GPUs and Xids that were logged since the last poll. One bad kernel raises a burst of them.
	logged map[[2]uint64]bool
}

// watch is a gpu.Watch. It runs in its caller's goroutine alone.
func watch(ctx context.Context, lib nvml.Interface, healthy []opened, fail func(int, string), log *zap.Logger) {
	w := &watcher{healthy: healthy, fail: fail, log: log, logged: map[[2]uint64]bool{}}
	events := w.subscribe(lib)
	if events != nil {
		defer func() { _ = events.Free() }()
	}
	for due := time.Now(); ctx.Err() == nil; {
		if !time.Now().Before(due) {
			w.poll()
			due = time.Now().Add(pollEvery)
		}
		if events != nil {
			event, ret := events.Wait(uint32(waitAtMost.Milliseconds()))
			if ret == nvml.SUCCESS {
				w.judge(event)
			}
			if ret == nvml.SUCCESS || ret == nvml.ERROR_TIMEOUT {
				continue
			}
			w.poll() // The error does not say which GPU is lost, and may come at once from now on.
		}
		timing.Pause(ctx, waitAtMost)
	}
}

// subscribe returns nil if no GPU can send events.
func (w *watcher) subscribe(lib nvml.Interface) nvml.EventSet {
	const message = "NVML cannot report Xids; only polling will find faults"
	events, ret := lib.EventSetCreate()
	if ret != nvml.SUCCESS {
		w.log.Warn(message, zap.Error(ret))
		return nil
	}
	subscribed := false
	for _, o := range w.healthy {
		// One kind that the GPU lacks would fail the whole request.
		supported, ret := o.handle.GetSupportedEventTypes()
		if ret == nvml.SUCCESS && supported&watchedEvents == 0 {
			ret = nvml.ERROR_NOT_SUPPORTED
		} else if ret == nvml.SUCCESS {
			ret = o.handle.RegisterEvents(supported&watchedEvents, events)
		}
		if ret == nvml.SUCCESS {
			subscribed = true
		} else {
			w.log.Warn(message, zap.Int("index", o.Index), zap.Error(ret))
		}
	}
	if !subscribed {
		_ = events.Free()
		return nil
	}
	return events
}

func (w *watcher) poll() {
	clear(w.logged)
	for _, o := range slices.Clone(w.healthy) {
		w.takeOut(o, examine(o.handle))
	}
}

func (w *watcher) judge(event nvml.EventData) {
	// Handles are compared, since a lost GPU no longer tells its UUID.
	i := slices.IndexFunc(w.healthy, func(o opened) bool { return o.handle == event.Device })
	if i < 0 {
		return
	}
	o := w.healthy[i]
	if cause := verdict(event); cause != "" {
		w.takeOut(o, cause)
	} else if key := [2]uint64{uint64(o.Index), event.EventData}; !w.logged[key] {
		w.logged[key] = true
		w.log.Warn("a GPU reports an Xid that is not fatal in itself", zap.Int("index", o.Index), zap.Uint64("xid", event.EventData))
		if cause := examine(o.handle); cause != "" {
			w.takeOut(o, fmt.Sprintf("Xid %d: %s", event.EventData, cause))
		}
	}
}

// takeOut does nothing without a cause.
func (w *watcher) takeOut(o opened, cause string) {
	if cause != "" {
		w.healthy = slices.DeleteFunc(w.healthy, func(other opened) bool { return other.Index == o.Index })
		w.fail(o.Index, cause)
	}
}
