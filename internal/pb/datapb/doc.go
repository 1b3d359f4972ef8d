// Package datapb holds the code generated from proto/muster/data/v1. `make generate` rewrites it.
package datapb
