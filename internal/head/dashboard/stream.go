package dashboard

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

const (
	// maxStreams bounds the open streams. A visible page has one, and another while something is selected.
	maxStreams = 128
	// heartbeat is the longest that a stream is silent, so that the page can tell a quiet head from a lost one.
	heartbeat = 2 * time.Second
	// writePatience is how long a browser may leave a message unread.
	writePatience = 30 * time.Second
)

// A stream sends a browser JSON messages, as server-sent events.
type stream struct{ w http.ResponseWriter }

// streaming gives serve a stream, unless too many are open.
func (d *Dashboard) streaming(serve func(stream, *http.Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case d.streams <- struct{}{}:
			defer func() { <-d.streams }()
		default:
			http.Error(w, fmt.Sprintf("the head already serves %d streams: close other dashboards", maxStreams), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("X-Accel-Buffering", "no") // Or nginx would hold the messages back.
		if r.Method != http.MethodHead {
			serve(stream{w}, r)
		}
	}
}

func (s stream) send(message any) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	control := http.NewResponseController(s.w)
	if err := control.SetWriteDeadline(time.Now().Add(writePatience)); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(s.w, "data: %s\n\n", data); err != nil {
		return err
	}
	return control.Flush()
}
