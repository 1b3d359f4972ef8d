package dashboard

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/client"
)

// maxRanks bounds the workers that are listed of one owner.
const maxRanks = 512

// A rank is a worker as the page lists it.
type rank struct {
	// Label is that of its lines.
	Label    string             `json:"label"`
	State    client.WorkerState `json:"state"`
	Node     string             `json:"node,omitempty"`
	GPUs     []int              `json:"gpus,omitempty"`
	Restarts int                `json:"restarts,omitempty"`
	Reason   string             `json:"reason,omitempty"`
	Failure  string             `json:"failure,omitempty"`
}

// listRanks keeps the workers' order. If there are too many, those that have failed or are lost come first.
func listRanks(workers []client.WorkerInfo) []rank {
	several := map[string]bool{}
	for _, w := range workers {
		several[w.Role] = several[w.Role] || w.Instance > 0
	}
	if len(workers) > maxRanks {
		well := func(w client.WorkerInfo) bool { return w.LastFailure == nil && w.State != client.WorkerLost }
		troubled := slices.DeleteFunc(slices.Clone(workers), well)
		workers = append(troubled, slices.DeleteFunc(slices.Clone(workers), func(w client.WorkerInfo) bool { return !well(w) })...)[:maxRanks]
	}
	ranks := make([]rank, len(workers))
	for i, w := range workers {
		ranks[i] = rank{Label: fmt.Sprint(w.Role, " ", w.Rank), State: w.State, Node: w.Node, GPUs: w.GPUs, Restarts: w.Restarts, Reason: w.Reason}
		if several[w.Role] {
			ranks[i].Label = fmt.Sprintf("%s/%d %d", w.Role, w.Instance, w.Rank)
		}
		if failure := w.LastFailure; failure != nil {
			ranks[i].Failure = failure.Cause
			if tail := strings.TrimSpace(failure.Tail); tail != "" {
				ranks[i].Failure += ": " + tail[strings.LastIndexByte(tail, '\n')+1:]
			}
		}
	}
	return ranks
}
