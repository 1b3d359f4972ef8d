package data

import "sync"

// headroom makes the collector run as seldom as in a Go program that holds its tensors. Here they are all
// Python's, so the heap is tiny, and would be collected in every transfer. Its own pages are never touched.
var headroom = sync.OnceValue(func() []byte { return make([]byte, 32<<20) })
