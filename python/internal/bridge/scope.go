package bridge

func init() {
	// Python waits for a future by itself, and asks between slices whether its actor method is still wanted.
	DefineQuick("scope.check", func(call *Call, _ struct{}) (any, error) { return nil, call.Ctx.Err() })
}
