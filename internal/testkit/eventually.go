package testkit

import (
	"context"
	"testing"
	"time"
)

// patience is far beyond what anything takes on a busy machine. It only keeps a broken test from hanging.
const patience = 2 * time.Minute

// Eventually waits for a condition, and ends the test if that never holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience) // The test's own has ended by its cleanups.
	defer cancel()
	Within(ctx, t, what, holds)
}

// Within is Eventually for as long as ctx lasts. It looks often at first, and ever less often.
func Within(ctx context.Context, t testing.TB, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(min(time.Millisecond+time.Since(start)/10, 20*time.Millisecond)) {
		if ctx.Err() != nil {
			t.Fatalf("waited in vain: %s", what)
		}
	}
}
