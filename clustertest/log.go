package clustertest

import (
	"bytes"
	"sync"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// logLimit is how much of the end of a cluster's log is kept.
const logLimit = 1 << 20

// logOnFailure returns a logger whose lines are shown only if the test fails.
func logOnFailure(t testing.TB) *zap.Logger {
	kept := &recording{}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the cluster's log:\n%s", kept)
		}
	})
	config := zap.NewDevelopmentEncoderConfig()
	config.EncodeTime = zapcore.TimeEncoderOfLayout("15:04:05.000")
	return zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(config), zapcore.AddSync(kept), zap.InfoLevel))
}

type recording struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (r *recording) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.text.Next(max(0, r.text.Len()-logLimit))
	return r.text.Write(line)
}

func (r *recording) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.String()
}
