package actors

import (
	"strings"
	"testing"

	"github.com/muster/muster/internal/pb"
)

func TestObeys(t *testing.T) {
	known := &pb.Fence{Cluster: "ours", Term: 5, Index: 50}
	for name, c := range map[string]struct {
		known, fence *pb.Fence
		refusal      string
	}{
		"the same term":   {known, &pb.Fence{Cluster: "ours", Term: 5, Index: 40}, ""}, // Groups' orders overtake each other.
		"a later term":    {known, &pb.Fence{Cluster: "ours", Term: 6}, ""},
		"nothing to harm": {nil, &pb.Fence{Cluster: "theirs"}, ""},
		"an earlier term": {known, &pb.Fence{Cluster: "ours", Term: 4, Index: 60}, "leads term 4"},
		"another cluster": {known, &pb.Fence{Cluster: "theirs", Term: 6}, "earlier data folder"},
		"no fence":        {known, nil, "cluster ours"},
	} {
		if err := obeys(c.known, c.fence); (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
