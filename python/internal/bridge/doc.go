// Package bridge is how Python calls Go. It holds no C: python/libmuster exports it.
//
// There is one kind of call. It names an operation, carries arguments as JSON and
// perhaps a payload of bytes, and ends in one reply. Python chooses its id, so it
// can always cancel what it may have started, wherever Ctrl-C has cut in. Reading
// a reply changes nothing, and a call is kept until Python forgets it.
//
// Go's objects stay in Go. Python holds a [Handle], and one that is no longer
// valid is an error, never a pointer to follow.
package bridge
