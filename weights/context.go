package weights

import "context"

// within returns a context that also ends with another, and for that one's cause.
func within(ctx, outer context.Context) (context.Context, context.CancelFunc) {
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

// explain replaces an error by the receiver's own reason for ending a context, if it had one.
func explain(caller, derived context.Context, err error) error {
	if caller.Err() == nil && derived.Err() != nil {
		return context.Cause(derived)
	}
	return err
}
