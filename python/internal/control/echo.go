package control

import (
	"context"
	"iter"

	"github.com/muster/muster/client"
	"github.com/muster/muster/python/internal/bridge"
)

// echoed is a line that an actor has printed: whether to standard error, and its text behind its label.
type echoed [2]any

func init() {
	bridge.Define("echo.open", func(call *bridge.Call, args struct{ Group bridge.Ref[*client.Group] }) (any, error) {
		tail, err := args.Group.Value.Tail(call.Ctx)
		if err != nil {
			return nil, err
		}
		return call.Keep(tail, nil), nil
	})
	bridge.DefineQuick("echo.finish", func(_ *bridge.Call, args struct{ Tail bridge.Ref[*client.Tail] }) (any, error) {
		args.Tail.Value.Finish()
		return nil, nil
	})
	bridge.DefineQuick("echo.lines", func(call *bridge.Call, args struct{ Tail bridge.Ref[*client.Tail] }) (any, error) {
		return bridge.Stream(call, func(ctx context.Context) iter.Seq2[echoed, error] {
			return func(yield func(echoed, error) bool) {
				for line, err := range args.Tail.Value.Lines(ctx) {
					if !yield(echoed{line.Stderr, line.String()}, err) {
						return
					}
				}
			}
		}), nil
	})
}
