// Package muster is the root of Muster, a distributed runtime for training and
// serving LLMs on many GPUs. It holds no code. A program uses:
//
//   - client, to reserve groups, spawn and call actors, and submit jobs;
//   - placement and job, to describe them;
//   - worker, to be one of those actors;
//   - weights and kvcache, to move a model and its cache between workers;
//   - clustertest, to test all that on a cluster in one process.
package muster
