package timing

import (
	"context"
	"time"
)

// Pause waits for a while, and reports false if ctx has ended.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
