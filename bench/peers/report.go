//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
)

const columns = "%-30s %-8s %-26s %-16s %-26s %-20s %s"

func printHeader(out io.Writer) {
	fmt.Fprintf(out, columns+"\n", "Row", "Unit", "Muster (least-most)", "Peer", "", "Ratio", "")
}

// figure keeps three digits, and all that are before the point.
func figure(x float64) string {
	return strconv.FormatFloat(x, 'f', max(0, 2-int(math.Floor(math.Log10(max(x, 1e-6))))), 64)
}

func withSpread(median *float64, spread []float64) string {
	switch {
	case median == nil:
		return ""
	case spread[0] == spread[1]:
		return figure(*median)
	}
	return fmt.Sprintf("%s (%s-%s)", figure(*median), figure(spread[0]), figure(spread[1]))
}

func (l line) print(out io.Writer) {
	name := l.Name
	if _, variant, beside := strings.Cut(name, "/"); beside {
		name = "  " + variant
	}
	text := fmt.Sprintf(columns, name, l.Unit, withSpread(&l.Muster, l.Ours.Spread), l.PeerName,
		withSpread(l.Peer, l.Theirs.Spread), withSpread(l.Ratio, l.RatioSpread), strings.Join(l.remarks(), "; "))
	fmt.Fprintln(out, strings.TrimRight(text, " "))
}

func (l line) remarks() (remarks []string) {
	add := func(holds bool, format string, args ...any) {
		if holds {
			remarks = append(remarks, fmt.Sprintf(format, args...))
		}
	}
	both := func(ours, theirs float64) string {
		if theirs == 0 {
			return figure(ours)
		}
		return figure(ours) + " against " + figure(theirs)
	}
	add(l.missed(), "MISSED")
	add(l.Ratio != nil && l.Floor > 0, "floor %v, goal %v", l.Floor, l.Goal)
	add(l.Ceiling > 0, "at most %v", l.Ceiling)
	add(l.From != "", "in %s", l.From)
	add(l.Ours.P99 > 0, "p99 %s ms", both(l.Ours.P99, l.Theirs.P99))
	add(l.Ours.CPU > 0, "CPU %s s/GB", both(l.Ours.CPU, l.Theirs.CPU))
	add(l.Reason != "", "did not run: %s", strings.ReplaceAll(l.Reason, "\n", "; "))
	return remarks
}

func conclude(out io.Writer, lines []line) {
	var goals, floors, missed, unknown []string
	for _, l := range lines {
		switch {
		case l.missed():
			missed = append(missed, l.Name)
		case l.Floor == 0:
		case l.Ratio == nil:
			unknown = append(unknown, l.Name)
		case *l.Ratio >= l.Goal:
			goals = append(goals, l.Name)
		default:
			floors = append(floors, l.Name)
		}
	}
	fmt.Fprintln(out, "\nFigures are medians. A ratio above 1 means that Muster is better. Drivers and actors are in Go, but on the lines \"python\".")
	for i, names := range [][]string{goals, floors, missed, unknown} {
		if len(names) > 0 {
			fmt.Fprintf(out, "%s: %s\n", []string{"At the goal", "At the floor", "MISSED", "Without a peer"}[i], strings.Join(names, ", "))
		}
	}
}

func writeJSON(path string, lines []line) error {
	if path == "" {
		return nil
	}
	data, err := json.MarshalIndent(append([]line{}, lines...), "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}
