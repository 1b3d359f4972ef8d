// Package collective is the [transport.Group] on the host: broadcast, reductions, gathers
// and messages among processes, over shared memory within a machine and the network between
// machines. It needs no GPU, but takes device memory too, through pinned host memory.
//
// A worker gets a group from its JoinGroup. Outside a cluster, each rank calls [Join] with the
// address of a store and a shared key. [Form] is for programs that have their own way to find rank 0.
//
// Small calls go up and down a tree, and large ones around a ring in chunks. Either way every
// rank gets the same bits, a list of tensors travels as one, and a rank needs 12 MiB beside its
// tensors. Every collective checks that the ranks agree, and so also waits for all of them.
//
// Any dtype can be moved. Reductions take the integers, Bool, F16, BF16, F32 and F64.
// A NaN on any rank gives NaN, in Min and Max too.
//
// Close the group before the process exits, or the other ranks take the exit for a crash.
package collective
