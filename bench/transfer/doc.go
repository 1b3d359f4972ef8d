// Package transfer measures KV cache and a first load of weights against bare streams, system
// calls and copies, between two processes on one Linux machine:
//
//	go test ./bench/transfer -run '^$' -bench . -benchtime 20x
//
// The benchmark process sends, and a child receives. Each sample moves the
// working set (-size, 1 GiB) once through Muster and once through each bare
// stream, in rotating order, after one round of warming up. The figures are
// medians, and a ratio is the median of the samples' ratios. The streams use
// memory from transport.Alloc, and the bytes change between samples.
//
// The bare streams use a connection that is already open, with 1 MiB writes and reads:
//
//   - bare goes from the working set into one as large, as a real transfer must.
//   - fresh is bare into a new process, whose memory was never touched.
//
// BenchmarkFirstLoad times Load in a new process, page faults included, so its
// like is the fresh stream. Under a hypervisor, what a fault costs depends on
// what ran just before, so its ratios move most. bench/weights measures later versions.
//
// BenchmarkKVCache times requests of 4,096 tokens, one after the other, from Expect
// until both ends know that the request is whole, and counts both processes'
// allocations. Blocks are shuffled on both sides, and what arrives is checked. The
// caches are allocated by the engine, or plain Go memory on small pages. These peers
// move the same pieces from lists that are made beforehand:
//
//   - writev is writev and readv on an open connection.
//   - vm-readv is process_vm_readv, on as many threads as the engine uses.
//   - memcpy copies within the receiver, on as many threads. Bulk does so by whole tensors.
package transfer
