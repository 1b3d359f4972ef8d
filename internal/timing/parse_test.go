package timing

import (
	"strings"
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"":                     "default",
		"default":              "default",
		"slow":                 "slow",
		"repair=1m":            "default",
		"slow, repair=10m":     "slow,repair=10m0s",
		"lease=1m,silence=10s": "default,silence=10s,lease=1m0s",
	} {
		got, err := Parse(text)
		if again, _ := Parse(got.String()); err != nil || got.String() != want || again != got {
			t.Errorf("%q gives %v, %v; want %s", text, got, err, want)
		}
	}
	if got, _ := Parse("slow,mass-grace=1h"); got.MassGrace != time.Hour || got.Link != Slow().Link {
		t.Errorf("got %#v", got)
	}
}

func TestBadTimeoutsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"fast":                "default or slow",
		"repair=1m,slow":      "default or slow first",
		"slow,":               "NAME=DURATION",
		"stop=1s":             "any of probe, election",
		"repair=1m,repair=2m": "twice",
		"repair=10":           "such as 500ms",
		"repair=-1s":          "from 20ms",
		"repair=0s":           "from 20ms",
		"repair=25h":          "to 24h",
		"probe=1s":            "silence (3s) must be at least 4 × probe (4s)",
		"silence=1500ms":      "at least link / 5",
		"silence=11s":         "link (10s) must be at least silence",
		"election=3s":         "at least 4 × election",
		"grace=10s":           "at least link + 2 × election (11s)",
		"grace=3m":            "mass-grace (2m0s)",
		"lease=5s":            "lease (5s) must be at least link",
		"redial=20s":          "at least redial",
		"redial=100ms":        "no time to connect",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}
