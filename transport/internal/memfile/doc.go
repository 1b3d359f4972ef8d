// Package memfile makes host memory that other processes of the same user can
// map. It has no name in any folder, so it goes with its last user, however that ends.
package memfile

// A Place is where some memory lies in a file that a process has open.
type Place struct {
	Descriptor int
	// Inode tells the file from a later one with the same descriptor.
	Inode  uint64
	Offset int64
}
