// Package store is a server and a client for the protocol of PyTorch's TCPStore,
// the key-value store through which the ranks of a process group meet. Go ranks
// and torch ranks can each host it or join it.
//
// A worker of a job or a spawn already has a store, at MASTER_ADDR and MASTER_PORT,
// and only needs [Dial]. Elsewhere one rank calls [Listen].
//
// The protocol has no credentials, and some of its users unpickle what they read.
// So a server accepts only the hosts that it is given.
//
// It has no error replies either: a server that refuses a request closes the
// connection, and tells [Config.Refused] why.
// The client's call then fails with [transport.ErrPeerLost], as when the server has ended.
package store
