package placement_test

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/muster/muster/placement"
)

// TestRecordedCases holds the solver to the answers of an exhaustive search, on
// requests of which Ray leaves many pending.
func TestRecordedCases(t *testing.T) {
	data, err := os.ReadFile("testdata/cases.json")
	if err != nil {
		t.Fatal(err)
	}
	var file struct {
		Cases []struct {
			Name           string
			Nodes, Request json.RawMessage
			Expect         struct {
				Outcome   string
				NodesUsed int `json:"nodes_used"`
			}
		}
	}
	if err := json.Unmarshal(data, &file); err != nil || len(file.Cases) == 0 {
		t.Fatalf("read %d cases: %v", len(file.Cases), err)
	}
	for _, c := range file.Cases {
		t.Run(c.Name, func(t *testing.T) {
			nodes, err := placement.ParseNodes("nodes.json", c.Nodes)
			if err != nil {
				t.Fatal(err)
			}
			req, err := placement.ParseRequest("request.json", c.Request)
			if c.Expect.Outcome == "rejected" {
				if !errors.Is(err, placement.ErrInvalid) {
					t.Fatalf("got %v, want ErrInvalid", err)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			ledger := newLedger(t, nodes...)
			slots, wait := ledger.Plan(req, nil)
			if (wait != nil) != (c.Expect.Outcome == "pending") || nodesUsed(slots) != c.Expect.NodesUsed {
				t.Fatalf("got %v, %+v; want %+v", slots, wait, c.Expect)
			}
			if wait == nil {
				checkPlan(t, nodes, req, slots)
				reserve(t, ledger, "g", req, slots)
			}
		})
	}
}
