// Package nccl runs a [transport.Group] on GPUs, with NVIDIA's NCCL.
//
// [New] turns a group on the host into one. The host group stays in charge: it compares the ranks'
// libraries and calls, notices a rank that dies, and carries any tensors in host memory.
// [JoinTorch] and [JoinVLLM] make this process a rank of a group that PyTorch or vLLM forms.
//
// The library is loaded when first needed: see [Options]. Without it, without a GPU, or in a
// build without cgo, the error matches [errors.ErrUnsupported].
//
// A process may have several groups on one GPU, and use them at the same time.
//
// This package has run against the real library without a GPU, and on a test double. It has not run on a GPU.
package nccl
