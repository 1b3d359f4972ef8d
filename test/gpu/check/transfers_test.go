package main

import (
	"testing"

	"github.com/muster/muster/transport"
)

func TestAPullMustGoTheWayThatItsRowNames(t *testing.T) {
	staged := []string{"shm stages through shared host memory, since CUDA IPC cannot reach the peer's memory"}
	for name, c := range map[string]struct {
		result       transport.Result
		notes        []string
		direct, good bool
	}{
		"as asked":                {transport.Result{Backend: "shm", Bytes: 8}, nil, true, true},
		"another back end":        {transport.Result{Backend: "tcp", Bytes: 8}, nil, true, false},
		"fewer bytes":             {transport.Result{Backend: "shm", Bytes: 4}, nil, true, false},
		"staged":                  {transport.Result{Backend: "shm", Bytes: 8}, staged, true, false},
		"staged, which it may be": {transport.Result{Backend: "shm", Bytes: 8}, staged, false, true},
	} {
		if err := (pull{Backend: "shm", Size: 8, Direct: c.direct}).carried(c.result, c.notes); (err == nil) != c.good {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
