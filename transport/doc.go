// Package transport defines how bytes move between workers. Most programs only
// hand an [Endpoint] to the engines in weights and kvcache; this package is for
// those that move something else. Package transport/auto opens an endpoint with
// every back end that the machine has.
//
// An endpoint registers [Memory], and gets a [Region] for it. Two endpoints are
// joined by a [Link]: one serves a name, and the other dials its [Address]. A
// link carries small notices, which say where things are, and reads, which
// copy a list of pieces from the peer's regions into local ones.
//
// There is no remote write. To push, send a notice and let the receiver read.
// The receiver can then take its memory back at any moment without asking the
// peer: once a read has returned, nothing more of it lands.
//
// A read does not freeze the peer's memory. The two sides must agree that it
// stays unchanged, or check afterwards that it did.
//
// Only Muster implements [Endpoint], [Link] and [Group], and later releases may add methods. To wrap
// one, as a test does to bring about a fault, embed it.
package transport
