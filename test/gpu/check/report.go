package main

import (
	"fmt"
	"io"
	"strings"
)

type verdict string

const (
	passed verdict = "passed"
	failed verdict = "FAILED"
	notRun verdict = "not run"
)

// A report prints each check as it ends, so that a run that is cut short still says something.
type report struct {
	out io.Writer
	// doubles is set if the driver is a test double.
	doubles bool
	counts  map[verdict]int
}

func newReport(out io.Writer) *report { return &report{out: out, counts: map[verdict]int{}} }

func (r *report) fact(subject, format string, args ...any) {
	fmt.Fprintf(r.out, "%-8s %s\n", subject, fmt.Sprintf(format, args...))
}

func (r *report) heading(text string) { fmt.Fprintf(r.out, "\n%s\n", text) }

func (r *report) add(v verdict, check, detail string) {
	r.counts[v]++
	fmt.Fprintf(r.out, "  %-8s %-44s %s\n", v, check, strings.ReplaceAll(strings.TrimSpace(detail), "\n", "\n      "))
}

// judge adds a check that ran.
func (r *report) judge(check, detail string, err error) {
	if err != nil {
		r.add(failed, check, err.Error())
		return
	}
	r.add(passed, check, detail)
}

// conclude prints the last lines, and reports whether something ran and nothing failed.
func (r *report) conclude() bool {
	r.heading(fmt.Sprintf("%d passed, %d failed, %d not run.", r.counts[passed], r.counts[failed], r.counts[notRun]))
	if r.doubles {
		fmt.Fprintln(r.out, "THIS RAN ON TEST DOUBLES, NOT ON A GPU. It shows nothing about hardware, and its rates are those of host memory.")
	}
	return r.counts[failed] == 0 && r.counts[passed] > 0
}
