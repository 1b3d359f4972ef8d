// Package cluster finds the heads and nodes of a cluster by gossip, and notices
// when one of them stops answering.
//
// It is memberlist, encrypted under the cluster token and carried by the one
// port of a head or node. A member may join through any other. Gossip only
// suspects: the leading head weighs its verdict and declares a node dead.
//
// Heads and nodes start it, with types that no other module can name. This package is no part of
// Muster's API: a program learns of nodes from the client package, which reads the head's ledger.
package cluster
