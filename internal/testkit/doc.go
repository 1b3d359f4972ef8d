// Package testkit is the set-up that Muster's tests share: waiting for a condition, checking an error, building the binaries, and running one.
// It imports nothing of Muster's, so that the tests of any package can use it.
package testkit
