// Package release names this version of Muster.
package release

// Version is also that of the Python package, which refuses a library of another.
const Version = "0.1.0"
