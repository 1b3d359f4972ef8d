package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestASeriesIsItsMedianAndItsExtremes(t *testing.T) {
	for want, s := range map[string]series{
		"3 GB/s (1 to 100)":        {100, 1, 3, 2, 4},
		"2.5 GB/s (1 to 9)":        {9, 2, 1, 3},
		"2500 GB/s (2500 to 2500)": {2500},
	} {
		if got := s.format(" GB/s"); got != want {
			t.Errorf("got %q for %v, want %q", got, s, want)
		}
	}
}

func TestSidesTakeTurnsAndTheFirstRoundDoesNotCount(t *testing.T) {
	var order string
	named := func(name string, base float64) side {
		return func(_ context.Context, round int) (float64, error) {
			order += name
			return base + float64(round), nil
		}
	}
	all, err := alternate(t.Context(), named("a", 0), named("b", 10))
	if err != nil {
		t.Fatal(err)
	}
	if order != "abbaabbaabbaabba" || !slices.Equal(all[0], series{1, 2, 3, 4, 5, 6, 7}) || !slices.Equal(all[1], series{11, 12, 13, 14, 15, 16, 17}) {
		t.Errorf("got the order %s and the samples %v", order, all)
	}
}

func steady(rate float64) side {
	return func(context.Context, int) (float64, error) { return rate, nil }
}

func TestASlowMusterPassesWithARatioBelowOne(t *testing.T) {
	m := &machine{report: &report{doubles: true}}
	got, err := m.compare(t.Context(), steady(1), rival{"other", steady(100)})
	const want = "ON DOUBLES: ratio 0.01 (0.01 to 0.01) to other\nON DOUBLES: Muster 1 GB/s (1 to 1); other 100 GB/s (100 to 100)"
	if got != want || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	m.doubles = false
	if got, err := m.compare(t.Context(), steady(1), rival{name: "absent"}); got != "1 GB/s (1 to 1)" || err != nil {
		t.Errorf("got %q, %v without a rival", got, err)
	}
}

func TestOneBadSampleFailsTheRow(t *testing.T) {
	_, err := alternate(t.Context(), steady(1), func(_ context.Context, round int) (float64, error) {
		data := make([]byte, 64)
		patternOf(min(round, 4)).fill(data)
		return 1, patternOf(round).verify(data)
	})
	if !errors.Is(err, errWrongBytes) || !strings.Contains(err.Error(), "round 5") {
		t.Errorf("got %v for bytes that are left from round 4", err)
	}
}
