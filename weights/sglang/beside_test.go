package sglang

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestACallAndItsCollectiveEndEachOther(t *testing.T) {
	refused, broken := errors.New("refused"), errors.New("broken")
	after := func(delay time.Duration, err error) func(context.Context) error {
		return func(ctx context.Context) error {
			select {
			case <-time.After(delay):
				return err
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
	stuck := after(time.Hour, nil)
	for _, c := range []struct {
		name             string
		call, collective func(context.Context) error
		want             string
	}{
		{"the call is waited for", after(time.Minute, nil), after(0, nil), "<nil> after 1m0s"},
		{"the collective is waited for", after(0, nil), after(time.Minute, nil), "<nil> after 1m0s"},
		{"a refusal ends the collective", after(0, refused), stuck, "refused after 0s"},
		{"a late refusal counts", after(time.Minute, refused), after(0, nil), "refused after 1m0s"},
		{"a broken collective ends the call", stuck, after(0, broken), "broken after 1s"},
		{"the server may say why", after(time.Millisecond, refused), after(0, broken), "refused; and in the group: broken after 1ms"},
		{"a success hides nothing", after(0, nil), after(time.Minute, broken), "broken after 1m0s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now() // The clock is synctest's.
			err := beside(t.Context(), c.call, c.collective)
			if got := fmt.Sprint(err, " after ", time.Since(start)); got != c.want {
				t.Errorf("%s: got %s; want %s", c.name, got, c.want)
			}
		})
	}
}
