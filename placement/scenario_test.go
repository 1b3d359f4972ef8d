package placement_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/placement"
)

var rewrite = flag.Bool("rewrite", false, "write the outcomes into the scenario files")

// TestScenarios plays each file in testdata/scenarios on a new ledger. A line
// that starts with "> " is a command, and the indented lines below it are its
// outcome. Other lines are prose. The commands are:
//
//	node NODE           add a node, written as in a nodes file
//	plan REQUEST        plan a request, written as in a request file
//	place NAME REQUEST  plan and reserve
//	release NAME        release a group
//	lose NODE           remove a node
//	repair NAME         plan and reserve the bundles that a group has lost
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/scenarios/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found %d scenarios: %v", len(paths), err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			s := scenario{t: t, ledger: placement.NewLedger(), groups: map[string]*group{}}
			got := s.play(string(data))
			if *rewrite {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
				return
			}
			gotLines, wantLines := strings.Split(got+"EOF", "\n"), strings.Split(string(data)+"EOF", "\n")
			for i := range min(len(gotLines), len(wantLines)) {
				if gotLines[i] != wantLines[i] {
					t.Fatalf("%s:%d (run with -rewrite to accept):\n got: %s\nwant: %s", path, i+1, gotLines[i], wantLines[i])
				}
			}
		})
	}
}

type scenario struct {
	t      *testing.T
	ledger *placement.Ledger
	groups map[string]*group
}

type group struct {
	req   placement.Request
	slots []placement.Slot
}

// lose empties the slots on a node.
func (g *group) lose(node string) {
	for i, slot := range g.slots {
		if slot.Node == node {
			g.slots[i] = placement.Slot{}
		}
	}
}

// play returns the script with the outcomes that its commands have now.
func (s *scenario) play(script string) string {
	var out strings.Builder
	for line := range strings.Lines(script) {
		if !strings.HasPrefix(line, "  ") {
			out.WriteString(line)
		}
		if command, ok := strings.CutPrefix(strings.TrimSpace(line), "> "); ok {
			if outcome := s.run(command); outcome != "" {
				fmt.Fprintf(&out, "  %s\n", outcome)
			}
		}
	}
	return out.String()
}

func (s *scenario) run(command string) string {
	switch verb, rest, _ := strings.Cut(command, " "); verb {
	case "node":
		nodes, err := placement.ParseNodes("node", []byte("["+rest+"]"))
		if err == nil {
			err = s.ledger.AddNode(nodes[0])
		}
		if err != nil {
			s.t.Fatal(err)
		}
	case "plan":
		return outcome(s.ledger.Plan(s.request(rest), nil))
	case "place":
		name, request, _ := strings.Cut(rest, " ")
		s.groups[name] = &group{req: s.request(request)}
		return s.place(name)
	case "repair":
		return s.place(rest)
	case "release":
		s.ledger.Release(rest)
	case "lose":
		s.ledger.RemoveNode(rest)
		for _, g := range s.groups {
			g.lose(rest)
		}
	default:
		s.t.Fatalf("unknown command %q", command)
	}
	return ""
}

func (s *scenario) request(text string) placement.Request {
	req, err := placement.ParseRequest("request", []byte(text))
	if err != nil {
		s.t.Fatal(err)
	}
	return req
}

func (s *scenario) place(name string) string {
	g := s.groups[name]
	slots, wait := s.ledger.Plan(g.req, g.slots)
	if wait == nil {
		g.slots = slices.Clone(slots)
		reserve(s.t, s.ledger, name, g.req, slots)
	}
	return outcome(slots, wait)
}

func outcome(slots []placement.Slot, wait *placement.Wait) string {
	switch {
	case wait != nil && wait.Infeasible:
		return "infeasible: " + wait.Reason
	case wait != nil:
		return "waits: " + wait.Reason
	}
	words := make([]string, len(slots))
	for i, slot := range slots {
		words[i] = slot.Node
		if len(slot.GPUs) > 0 {
			words[i] += fmt.Sprint(slot.GPUs)
		}
	}
	return strings.Join(words, ", ")
}
