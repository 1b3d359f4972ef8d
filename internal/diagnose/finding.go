// Package diagnose is `muster doctor` and `muster probe`: it gathers what examiners see, and judges it.
package diagnose

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/wording"
)

// A Level is how much a finding matters.
type Level string

// The levels, mildest first.
const (
	OK Level = "OK"
	// Note is no fault, such as a machine without GPUs.
	Note Level = "NOTE"
	// Warn works, but slowly or not for every job.
	Warn Level = "WARN"
	Fail Level = "FAIL"
)

var levels = []Level{OK, Note, Warn, Fail}

// checks are in the order in which findings are given.
var checks = []string{
	"node", "version", "clock", "address", "ports", "driver", "gpus", "cuda", "nccl", "rdma", "gpudirect", "memlock",
	"system", "shared-memory", "ptrace", "open-files", "disk", "link", "backend", "bandwidth", "latency",
}

// A Finding is what one check saw on some nodes, and what to do.
type Finding struct {
	Level Level  `json:"level"`
	Check string `json:"check"`
	// Nodes has names, and "head ADDRESS" for a head. It is empty for this machine.
	Nodes  []string `json:"nodes"`
	Seen   string   `json:"seen"`
	Advice string   `json:"advice,omitempty"`
}

// findings collects those about one node.
type findings struct {
	node string
	all  []Finding
}

func (f *findings) add(level Level, check, seen, advice string) {
	nodes := []string{}
	if f.node != "" {
		nodes = append(nodes, f.node)
	}
	f.all = append(f.all, Finding{Level: level, Check: check, Nodes: nodes, Seen: seen, Advice: advice})
}

// fold joins findings that differ only in their nodes, and puts the worst last, where a terminal leaves them.
func fold(all []Finding) []Finding {
	folded, places := []Finding{}, map[[4]string]int{}
	for _, f := range all {
		key := [4]string{string(f.Level), f.Check, f.Seen, f.Advice}
		if i, known := places[key]; known {
			folded[i].Nodes = append(folded[i].Nodes, f.Nodes...)
		} else {
			f.Nodes = append([]string{}, f.Nodes...)
			places[key], folded = len(folded), append(folded, f)
		}
	}
	for i := range folded {
		slices.Sort(folded[i].Nodes)
		folded[i].Nodes = slices.Compact(folded[i].Nodes)
	}
	slices.SortStableFunc(folded, func(a, b Finding) int {
		return cmp.Or(slices.Index(levels, a.Level)-slices.Index(levels, b.Level),
			slices.Index(checks, a.Check)-slices.Index(checks, b.Check), len(b.Nodes)-len(a.Nodes))
	})
	return folded
}

// Some names the first few, and counts the others.
func Some(names []string) string {
	const few = 3
	if len(names) <= few+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}

// Size is a number of bytes, in whole units.
func Size(bytes int64) string {
	number, unit := wording.Scale(float64(bytes))
	return fmt.Sprint(int64(number), " ", unit)
}

// splitCure parts one of the back ends' errors, which end with their cure, at its last colon or semicolon.
func splitCure(text, otherwise string) (seen, advice string) {
	text = strings.ReplaceAll(text, ": "+errors.ErrUnsupported.Error(), "")
	at := max(strings.LastIndex(text, ": "), strings.LastIndex(text, "; "))
	verbs := []string{"check ", "give ", "install ", "leave ", "load ", "name ", "raise ", "reboot", "reset ", "see ", "set ", "start ", "unset ", "use "}
	if at < 0 || !slices.ContainsFunc(verbs, func(verb string) bool { return strings.HasPrefix(text[at+2:], verb) }) {
		return text, otherwise
	}
	return text[:at], text[at+2:]
}
