package testkit

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

// An Example lets an example function, which has no *testing.T, start a test cluster. It is as much of a test as
// package clustertest uses. A failure panics, which fails the example.
type Example struct {
	testing.TB
	ctx      context.Context
	cancel   context.CancelFunc
	cleanups []func()
}

// BeginExample returns a test that lasts until End.
func BeginExample() *Example {
	t := &Example{}
	t.ctx, t.cancel = context.WithTimeout(context.Background(), 2*time.Minute)
	return t
}

// End runs the cleanups.
func (t *Example) End() {
	t.cancel()
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}

//revive:disable:exported These are the methods of testing.TB.

func (t *Example) Context() context.Context        { return t.ctx }
func (t *Example) Cleanup(cleanup func())          { t.cleanups = append(t.cleanups, cleanup) }
func (*Example) Name() string                      { return "Example" }
func (*Example) Helper()                           {}
func (*Example) Failed() bool                      { return false }
func (*Example) Logf(string, ...any)               {}
func (*Example) Error(args ...any)                 { panic(fmt.Sprint(args...)) }
func (*Example) Fatal(args ...any)                 { panic(fmt.Sprint(args...)) }
func (*Example) Errorf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (*Example) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func (t *Example) TempDir() string {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
