// Package cpucache keeps copies of scattered pieces from waiting on main memory.
// Its instructions are amd64's; elsewhere it copies plainly.
package cpucache
