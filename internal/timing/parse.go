package timing

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The bounds of each time-out. Below the first, scheduling noise alone would trip it.
const shortest, longest = 20 * time.Millisecond, 24 * time.Hour

var presets = map[string]func() Timing{"default": Default, "slow": Slow}

type setting struct {
	name  string
	value *time.Duration
}

func (t *Timing) settings() []setting {
	return []setting{
		{"probe", &t.Probe}, {"election", &t.Election}, {"link", &t.Link}, {"silence", &t.Silence}, {"grace", &t.Grace},
		{"mass-grace", &t.MassGrace}, {"repair", &t.Repair}, {"lease", &t.Lease}, {"redial", &t.Redial},
	}
}

// Parse reads a preset, changes to it, or both, as in "slow,repair=10m". The empty text is the default.
func Parse(text string) (Timing, error) {
	t := Default()
	if text == "" {
		return t, nil
	}
	var given []string
	for i, part := range strings.Split(text, ",") {
		name, value, isSetting := strings.Cut(strings.TrimSpace(part), "=")
		if preset := presets[name]; preset != nil && !isSetting && i == 0 {
			t = preset()
			continue
		}
		settings := t.settings()
		at := slices.IndexFunc(settings, func(s setting) bool { return s.name == name })
		if at < 0 || !isSetting {
			var names []string
			for _, s := range settings {
				names = append(names, s.name)
			}
			return t, fmt.Errorf("cannot read %q: write default or slow first, if at all, and then NAME=DURATION for any of %s", part, strings.Join(names, ", "))
		} else if slices.Contains(given, name) {
			return t, fmt.Errorf("%s is given twice", name)
		}
		d, err := time.ParseDuration(value)
		if err != nil || d < shortest || d > longest {
			return t, fmt.Errorf("%s is %q: write a duration from %v to 24h, such as 500ms or 2m", name, value, shortest)
		}
		*settings[at].value, given = d, append(given, name)
	}
	return t, t.check()
}

// check refuses time-outs under which healthy nodes or clients would be given up.
func (t Timing) check() error {
	var problems []string
	atLeast := func(name string, value time.Duration, bound string, least time.Duration, or string) {
		if value < least {
			problems = append(problems, fmt.Sprintf("%s (%v) must be at least %s (%v), or %s", name, value, bound, least, or))
		}
	}
	atLeast("silence", t.Silence, "4 × probe", 4*t.Probe, "one late probe looks like a pause of the leader")
	atLeast("silence", t.Silence, "link / 5", t.Link/5, "a node seems silent between its keepalives")
	atLeast("link", t.Link, "silence", t.Silence, "links break before a node counts as silent")
	atLeast("link", t.Link, "4 × election", 4*t.Election, "clients give up on a leader before the heads do")
	atLeast("grace", t.Grace, "link + 2 × election", t.Link+2*t.Election, "nodes are declared dead while they wait for a leader that hangs")
	atLeast("mass-grace", t.MassGrace, "grace", t.Grace, "many silent nodes are given up sooner than one")
	atLeast("lease", t.Lease, "link", t.Link, "clients lose their groups while they wait for a leader that hangs")
	atLeast("lease", t.Lease, "redial", t.Redial, "a closed connection makes a lease longer")
	atLeast("redial", t.Redial, "a second", time.Second, "a client has no time to connect again")
	if len(problems) > 0 {
		return errors.New(strings.Join(problems, "; "))
	}
	return nil
}

// String returns the shortest text that Parse reads as t. It leaves out Stop, which is each node's own.
func (t Timing) String() string {
	var best []string
	for _, name := range []string{"default", "slow"} {
		preset, parts := presets[name](), []string{name}
		for i, s := range t.settings() {
			if *s.value != *preset.settings()[i].value {
				parts = append(parts, fmt.Sprint(s.name, "=", *s.value))
			}
		}
		if best == nil || len(parts) < len(best) {
			best = parts
		}
	}
	return strings.Join(best, ",")
}

// Shared lists the time-outs that a node uses too, and so must have as the leader has them.
func (t Timing) Shared() string {
	return fmt.Sprintf("probe=%v,link=%v,silence=%v", t.Probe, t.Link, t.Silence)
}
