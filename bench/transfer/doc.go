// Package transfer measures weights and KV cache against bare streams, system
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
//   - cached uses one 1 MiB buffer at each end over and over, as iperf does, so it
//     never leaves the CPU's cache.
//   - fresh is bare into a new process, whose memory was never touched.
//
// BenchmarkWeights times Stage into memory that earlier versions used: the
// handshake, the manifest, the bytes and their checksums. Its with-publish ratio
// adds the publisher's pass for checksums, which happens once for all receivers.
//
// BenchmarkFirstLoad times Load in a new process, page faults included, so its
// like is the fresh stream. It also reports that process's peak RSS less the size
// of the tensors (on Linux).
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
