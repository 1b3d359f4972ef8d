package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceCollections lets the heap grow by some megabytes between collections, or by half if that is more. Most of
// a large head's heap is the ledger, which Go's default would double, and a small head would collect all the time.
func paceCollections() {
	const room, least, most = 16 << 20, 50, 400
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(min(max(100*room/max(live[0].Value.Uint64(), 1), least), most)))
	runtime.AddCleanup(new(*int), func(struct{}) { paceCollections() }, struct{}{}) // It runs after the next collection.
}
