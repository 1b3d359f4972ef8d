// Package sglang moves weights out of and into stock SGLang servers, through
// their own HTTP routes and NCCL groups.
//
// [Load] fills a new replica's tensors from a running instance, rank to rank.
// An [Updater] pushes each new version from a trainer into one or more instances.
//
// Both need a GPU and the very NCCL version that the instance has. They follow
// the source of SGLang 1.0.1, and have met only a stand-in for it: see
// docs/sglang.md, which also says what SGLang's protocols leave unchecked.
package sglang
