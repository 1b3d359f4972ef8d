package weights

import "context"

// explain replaces an error by the receiver's own reason for ending a context, if it had one.
func explain(caller, derived context.Context, err error) error {
	if caller.Err() == nil && derived.Err() != nil {
		return context.Cause(derived)
	}
	return err
}
