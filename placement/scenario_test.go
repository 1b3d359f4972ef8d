package placement_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/internal/machine/gpu"
	"github.com/muster/muster/placement"
)

var rewrite = flag.Bool("rewrite", false, "write the outcomes into the scenario files")

// TestScenarios plays each file in testdata/scenarios on a new ledger. A line
// that starts with "> " is a command, and the indented lines below it are its
// outcome. Other lines are prose. In a command, 3x{...} stands for three copies.
//
//	node NODE            add a node, written as in a nodes file
//	machine NAME KIND    add a node of one of the simulated kinds
//	lose NODE            remove a node
//	drain NODE, resume NODE, retire NODE GPU
//	plan REQUEST         plan a request, written as in a request file
//	place NAME REQUEST   plan and reserve, with no queue
//	submit NAME REQUEST  queue a group
//	release NAME         release a group, or withdraw it
//	stopped NAME         a preempted group's workers are gone
//	queue                list the waiting groups
//	demand               list the nodes that would serve them
//
// After each command the queue has its turn, and the outcome shows what it places and preempts.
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
			s := newScenario(t)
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
	*head
	t     *testing.T
	nodes []placement.Node
	lines []string
}

func newScenario(t *testing.T) *scenario {
	s := &scenario{head: newHead(t), t: t}
	s.placed = func(name string, slots []placement.Slot) { s.say("%s: %s", name, outcome(slots, nil)) }
	s.preempted = func(name string, victims []string) { s.say("%s preempts %s", name, strings.Join(victims, ", ")) }
	return s
}

func (s *scenario) say(format string, args ...any) {
	s.lines = append(s.lines, "  "+fmt.Sprintf(format, args...)+"\n")
}

var copies = regexp.MustCompile(`(\d+)x(\{[^{}]*\})`)

// play returns the script with the outcomes that its commands have now.
func (s *scenario) play(script string) string {
	for line := range strings.Lines(script) {
		if !strings.HasPrefix(line, "  ") {
			s.lines = append(s.lines, line)
		}
		if command, ok := strings.CutPrefix(strings.TrimSpace(line), "> "); ok {
			s.run(copies.ReplaceAllStringFunc(command, func(text string) string {
				match := copies.FindStringSubmatch(text)
				return strings.Join(slices.Repeat(match[2:], s.number(match[1])), ", ")
			}))
			s.settle()
		}
	}
	return strings.Join(s.lines, "")
}

func (s *scenario) run(command string) {
	verb, rest, _ := strings.Cut(command, " ")
	name, argument, _ := strings.Cut(rest, " ")
	switch verb {
	case "node":
		nodes, err := placement.ParseNodes("node", []byte("["+rest+"]"))
		s.check(err)
		s.add(nodes[0])
	case "machine":
		wiring, err := gpu.SimulatedWiring(argument)
		s.check(err)
		s.add(placement.Node{Name: name, Resources: placement.Resources{"GPU": float64(len(wiring.Matrix))}, Wiring: wiring})
	case "lose":
		s.lose(name)
	case "drain", "resume":
		s.ledger.SetDraining(name, verb == "drain")
	case "retire":
		s.ledger.RetireGPU(name, s.number(argument))
	case "plan":
		slots, wait, err := s.queue.Earmarks().Plan(s.t.Context(), s.ledger, s.request(rest))
		s.check(err)
		s.say("%s", outcome(slots, wait))
	case "place":
		req := s.request(argument)
		slots, wait := s.ledger.PlanAround(req, nil)
		if s.say("%s", outcome(slots, wait)); wait == nil {
			s.groups[name] = &group{req: req, slots: slots}
			reserve(s.t, s.ledger, name, req, slots)
		}
	case "submit":
		s.submit(name, s.request(argument))
		if s.settle(); s.groups[name].wait != nil {
			s.say("%s %s", name, outcome(nil, s.groups[name].wait))
		}
	case "release":
		s.remove(name)
	case "stopped":
		s.stopped(name)
	case "queue":
		for s.queue.Refresh(1) {
			s.settle()
		}
		for _, e := range s.waiting() {
			s.say("%s %s", e.ID, outcome(nil, s.groups[e.ID].wait))
		}
	case "demand":
		demands, err := s.ledger.Demand(s.t.Context(), s.nodes, s.waiting())
		s.check(err)
		for _, d := range demands {
			s.say("%v %v, %d present: %d more for %v", d.Resources, d.Labels, d.Present, d.Needed, d.Serves)
		}
	default:
		s.t.Fatalf("unknown command %q", command)
	}
}

func (s *scenario) waiting() (entries []placement.Entry) {
	for _, name := range s.names() {
		if s.groups[name].wait != nil {
			entries = append(entries, s.entry(name))
		}
	}
	slices.SortFunc(entries, placement.Entry.Compare)
	return entries
}

func (s *scenario) add(n placement.Node) {
	s.check(s.ledger.AddNode(n))
	s.nodes = append(s.nodes, n)
}

func (s *scenario) check(err error) {
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scenario) number(text string) int {
	n, err := strconv.Atoi(text)
	s.check(err)
	return n
}

func (s *scenario) request(text string) placement.Request {
	req, err := placement.ParseRequest("request", []byte(text))
	s.check(err)
	return req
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
		if len(slot.NICs) > 0 {
			words[i] += " near " + strings.Join(slot.NICs, "+")
		}
	}
	return strings.Join(words, ", ")
}
