// Package hosting defines the operations by which a Python process is an actor.
package hosting
