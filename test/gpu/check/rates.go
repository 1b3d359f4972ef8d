package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

func (m *machine) rates(ctx context.Context) {
	m.heading(fmt.Sprintf("Rates of %d MiB, in 10⁹ bytes a second: the median of %d rounds (least to greatest). A ratio above 1 favours Muster.",
		payload(m.doubles)>>20, rounds))
	m.copyRates(ctx)
	m.cacheRates(ctx)
	m.readRate(ctx)
	m.broadcastRate(ctx)
}

// A rival is what Muster is measured beside. Without a side, only Muster is measured.
type rival struct {
	name string
	side side
}

// compare samples Muster and its rival in turn, and returns their figures. No figure is an error.
func (m *machine) compare(ctx context.Context, muster side, r rival) (string, error) {
	sides := []side{muster}
	if r.side != nil {
		sides = append(sides, r.side)
	}
	all, err := alternate(ctx, sides...)
	if err != nil {
		return "", err
	}
	if r.side == nil {
		return m.label(all[0].format(" GB/s")), nil
	}
	return m.label(fmt.Sprintf("ratio %s to %s", all[0].over(all[1]).format(""), r.name)) + "\n" +
		m.label(fmt.Sprintf("Muster %s; %s %s", all[0].format(" GB/s"), r.name, all[1].format(" GB/s"))), nil
}

// label marks a line of figures, so that it cannot pass for a GPU's when it is quoted alone.
func (m *machine) label(figures string) string {
	if m.doubles {
		return "ON DOUBLES: " + figures
	}
	return figures
}

// lines joins the texts that are not empty.
func lines(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n")
}
