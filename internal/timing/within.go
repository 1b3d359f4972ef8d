package timing

import "context"

// Within returns a context that also ends with another, and for that one's cause.
func Within(ctx, outer context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if outer.Err() != nil {
		cancel(context.Cause(outer))
	}
	stop := context.AfterFunc(outer, func() { cancel(context.Cause(outer)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
