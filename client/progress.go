package client

import (
	"io"
	"sync/atomic"
)

// Progress is how one wait or transfer stands.
type Progress struct {
	// ID is the same in all reports of one wait or transfer.
	ID uint64
	// Text says what it waits for, or what it moves. It is empty while there is nothing to say.
	Text string
	// Bytes have been moved, of Total, which is 0 if that is unknown. Both are 0 for a wait.
	Bytes, Total int64
	// Done marks the last report.
	Done bool
}

// WithProgress has report told of every wait and transfer, at once and at each change, in place of the
// notices about long ones. It is called by one goroutine at a time, and must not block or use the client.
func WithProgress(report func(Progress)) Option { return func(o *options) { o.progress = report } }

// progressIDs are unique in the process, so that clients can share a display.
var progressIDs atomic.Uint64

// meter is a writer that only counts.
type meter struct {
	bytes  int64
	report func(bytes int64)
}

func (m *meter) Write(data []byte) (int, error) {
	m.bytes += int64(len(data))
	m.report(m.bytes)
	return len(data), nil
}

// metered returns w, with what goes through it counted as the explainer's progress.
func (e *explainer) metered(w io.Writer) io.Writer {
	return io.MultiWriter(w, &meter{report: func(bytes int64) { e.count(bytes, 0) }})
}
