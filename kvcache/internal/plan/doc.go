// Package plan works out which bytes of one cache go where in another. It is
// pure: it has no I/O, clock or goroutine, and it touches no cache's memory.
//
// A [Grid] places rows by strides, a [Shard] says which heads a rank has, and a
// [Walk] turns a [Copy] between two grids into the pieces of reads.
package plan
