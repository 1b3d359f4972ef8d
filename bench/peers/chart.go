//go:build linux

package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
)

// writeChart draws a bar from 1 to each row's ratio, on a scale of logarithms, with marks for its floor and goal.
func writeChart(path string, lines []line) error {
	if path == "" {
		return nil
	}
	const left, top, pitch, decade, least, most = 260, 56, 24, 150, 0.5, 2000
	const ahead, behind, ink, faint = "#2f7fd1", "#d9772b", "#24292f", "#d8dee4"
	x := func(ratio float64) float64 { return left + decade*math.Log10(min(max(ratio, least), most)/least) }
	lines = slices.DeleteFunc(slices.Clone(lines), func(l line) bool { return l.Floor == 0 || l.Ratio == nil })
	bottom := top + pitch*len(lines)

	var svg strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 830 %d" font-family="sans-serif" font-size="13" fill="%s">`, bottom+30, ink)
	add(`<rect width="100%%" height="100%%" fill="white"/>`)
	add(`<text x="12" y="22" font-size="15" font-weight="bold">How many times better Muster is than its peer</text>`)
	add(`<text x="12" y="42">A solid mark is the row's floor, and a hollow one its goal.</text>`)
	for _, ratio := range []float64{1, 10, 100, 1000} {
		add(`<path d="M%.1f %d V%d" stroke="%s"/><text x="%.1[1]f" y="%[5]d" text-anchor="middle">%v×</text>`, x(ratio), top, bottom, faint, bottom+18, ratio)
	}
	for i, l := range lines {
		y, colour := top+pitch*i+pitch/2, ahead
		if *l.Ratio < 1 {
			colour = behind
		}
		add(`<text x="12" y="%d">%s</text><text x="130" y="%[1]d" fill="#57606a">%[3]s</text>`, y+4, l.Name, l.PeerName)
		add(`<path d="M%.1f %d H%.1f" stroke="%s" stroke-width="14"/>`, x(1), y, x(*l.Ratio), colour)
		add(`<circle cx="%.1f" cy="%d" r="3"/><circle cx="%.1f" cy="%[2]d" r="3" fill="white" stroke="%[4]s"/>`, x(l.Floor), y, x(l.Goal), ink)
		add(`<text x="%d" y="%d" font-weight="bold" text-anchor="end">%s</text>`, left, y+4, figure(*l.Ratio))
	}
	add(`</svg>`)
	return os.WriteFile(path, []byte(svg.String()), 0o644)
}
