package weights

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/transport"
)

// A Result describes how a version was staged. It is plain data, to be passed in messages.
type Result struct {
	// Bytes counts what came from other processes. If that took several back ends, Backend joins their names with "+".
	transport.Result
	// Unchanged counts the bytes that the receiver had already, and that were not sent.
	Unchanged int64
	// Sources has the bytes that each publishing rank or relay sent, by its name.
	Sources map[string]int64
	// Notes says which relays failed, why a group was not used, and what the links had to stage.
	Notes []string
}

func (r *Result) add(backend, from string, bytes int64) {
	if bytes == 0 {
		return
	}
	if r.Sources == nil {
		r.Sources, r.Backend = map[string]int64{}, backend
	}
	r.Bytes += bytes
	r.Sources[from] += bytes
	if !slices.Contains(strings.Split(r.Backend, "+"), backend) {
		r.Backend += "+" + backend
	}
}

// String returns a line such as "512.0 MiB over tcp in 215ms (2.50 GB/s); 25% unchanged".
func (r Result) String() string {
	if r.Unchanged == 0 {
		return r.Result.String()
	}
	return fmt.Sprintf("%v; %d%% unchanged", r.Result, 100*r.Unchanged/(r.Unchanged+r.Bytes))
}
