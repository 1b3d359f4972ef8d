// Package pb holds the code generated from proto/muster/v1. `make generate` rewrites it.
package pb
