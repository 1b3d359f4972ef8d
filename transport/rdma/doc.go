// Package rdma moves an endpoint's bytes with one-sided RDMA, over InfiniBand or
// RoCE v2. It loads libibverbs when an endpoint is opened.
//
// Links are set up over TCP, which also carries their notices. Each then has
// rails: reliable connections from a port of this end to a port of the other.
// A read is striped over them, and goes on over the rest when one fails. A
// failed rail reconnects by itself.
//
// The back end chooses devices, ports, GIDs and the MTU; [Options] overrides
// each. It registers GPU memory through dma-buf or peer memory. Where neither
// works, bytes are staged through pinned host memory, and the link's notes say so.
//
// Programs that should also run without RDMA use transport/auto.
package rdma
