package actors

import (
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/internal/timing"
)

func TestVerdicts(t *testing.T) {
	limits := timing.Timing{Silence: 3 * time.Second, Grace: 15 * time.Second, MassGrace: time.Minute}
	silent := func(seconds time.Duration) evidence { return evidence{silence: seconds * time.Second} }
	gone := func(seconds time.Duration) evidence { return evidence{silence: seconds * time.Second, gone: true} }
	const byGossip = "silent for 3s, and gossip cannot reach it"
	for name, c := range map[string]struct {
		nodes []evidence
		want  []string
	}{
		"gossip alone is not enough":   {[]evidence{gone(2), {}}, []string{"", ""}},
		"nor is a short silence":       {[]evidence{silent(14), {}}, []string{"", ""}},
		"both are":                     {[]evidence{gone(3), {}}, []string{byGossip, ""}},
		"so is a long silence":         {[]evidence{silent(15), {}}, []string{"silent for 15s", ""}},
		"the only node":                {[]evidence{gone(3)}, []string{byGossip}},
		"half of the nodes":            {[]evidence{gone(3), gone(3), {}, {}}, []string{byGossip, byGossip, "", ""}},
		"most of the nodes":            {[]evidence{gone(59), gone(59), {}}, []string{"", "", ""}},
		"most, heard a moment apart":   {[]evidence{gone(3), silent(2), silent(2)}, []string{"", "", ""}},
		"most, beyond even that grace": {[]evidence{silent(60), silent(59), {}}, []string{"silent for 1m0s", "", ""}},
	} {
		if got := verdicts(c.nodes, limits); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestVigilStartsAgainAfterAPause(t *testing.T) {
	var v vigil
	for _, c := range []struct{ now, since int64 }{{100, 100}, {103, 100}, {106, 100}, {110, 110}, {111, 110}} {
		if got := v.tick(time.Unix(c.now, 0), 3*time.Second).Unix(); got != c.since {
			t.Errorf("at %d it has watched since %d, want %d", c.now, got, c.since)
		}
	}
}
