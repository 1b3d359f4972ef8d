// Package data defines the operations on tensors: endpoints, weights, KV caches and collectives.
package data
