// Package core is the endpoint that every back end is a part of.
//
// A link is one authenticated TCP connection, which carries notices and
// keepalives. On its own it also carries the bytes of reads, and that is the tcp
// back end. With a [Backend], a [Path] moves them instead.
package core
