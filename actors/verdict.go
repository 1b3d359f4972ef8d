package actors

import (
	"fmt"
	"time"

	"github.com/muster/muster/internal/timing"
)

// evidence is what is known against a node.
type evidence struct {
	silence time.Duration
	gone    bool // By gossip's verdict.
}

// verdicts returns for each node why it is dead, or "".
func verdicts(nodes []evidence, limits timing.Timing) []string {
	// Nodes that fall silent together were last heard at slightly different times,
	// so they are counted before the first of them can be judged.
	silent := 0
	for _, node := range nodes {
		if node.silence >= limits.Silence*2/3 {
			silent++
		}
	}
	mass := silent > 1 && 2*silent > len(nodes)
	causes := make([]string, len(nodes))
	for i, node := range nodes {
		silence := node.silence.Round(100 * time.Millisecond)
		switch {
		case mass && node.silence < limits.MassGrace:
		case node.gone && node.silence >= limits.Silence:
			causes[i] = fmt.Sprintf("silent for %v, and gossip cannot reach it", silence)
		case node.silence >= limits.Grace:
			causes[i] = fmt.Sprintf("silent for %v", silence)
		}
	}
	return causes
}
