// Package exampletest lets an Example function, which has no *testing.T, start a test cluster.
package exampletest

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

// T is as much of a test as package clustertest uses. A failure panics, which fails the example.
type T struct {
	testing.TB
	ctx      context.Context
	cancel   context.CancelFunc
	cleanups []func()
}

// Begin returns a test that lasts until End.
func Begin() *T {
	t := &T{}
	t.ctx, t.cancel = context.WithTimeout(context.Background(), 2*time.Minute)
	return t
}

// End runs the cleanups.
func (t *T) End() {
	t.cancel()
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}

//revive:disable:exported These are the methods of testing.TB.

func (t *T) Context() context.Context        { return t.ctx }
func (t *T) Cleanup(cleanup func())          { t.cleanups = append(t.cleanups, cleanup) }
func (*T) Name() string                      { return "Example" }
func (*T) Helper()                           {}
func (*T) Failed() bool                      { return false }
func (*T) Logf(string, ...any)               {}
func (*T) Error(args ...any)                 { panic(fmt.Sprint(args...)) }
func (*T) Fatal(args ...any)                 { panic(fmt.Sprint(args...)) }
func (*T) Errorf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (*T) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func (t *T) TempDir() string {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
