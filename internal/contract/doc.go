// Package contract is what heads, nodes and workers on one side, and the packages actors and cluster on the other, need of each other.
//
// Those two are not internal, so whatever they declared could never change. They export only the functions
// that start them, and each takes a type from here, which no other module can name.
package contract
