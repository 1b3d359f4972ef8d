// Package actors holds Muster's protoactor actors: one supervision tree in each
// kind of process, joined by protobuf messages over the authenticated link.
//
//	leading head                     node                 worker process
//
//	leader                           node                 worker
//	├─ roster     ◄── Register ───── │                      runs the user's handlers,
//	├─ scheduler                     │                      owns the endpoints
//	├─ leases                        │
//	├─ drains                        │
//	├─ job        (one for each)     │
//	└─ group      ── BundleOrder ──► └─ bundle (one for each)
//	              ◄─ BundleReport ──      holds devices, supervises worker processes
//
// The leader's actors keep nothing that matters: each reads the ledger, compares
// it with what nodes report, and proposes the next entry. So a new leader
// rebuilds them from the ledger, and stopping them stops no work. Orders and
// reports each describe a whole bundle, so a lost or repeated one does no harm.
// A group that only holds its bundles has no actor until something happens to it.
//
// The head, the node and the worker package start these trees, with types that no other
// module can name. This package is no part of Muster's API: a program uses client and worker.
package actors
