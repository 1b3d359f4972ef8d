//go:build faults

package network

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/test/faults/internal/lab"
)

const gpusPerNode = 4

// A site is a cluster on a lan of its own.
type site struct {
	*lan
	heads, nodes []*member
	// addresses are those of the heads.
	addresses []string
	client    *client.Client
	// program is what is shipped for actors. It runs the test's own binary, whose copies would fill the disk's queue.
	program string
}

// A member is a head or a node, and its machine.
type member struct {
	*machine
	// runs has each start of it.
	runs []*lab.Process
}

type plan struct {
	heads, nodes int
	timeouts     string
	// under goes before each member's command.
	under []string
}

// building has sites start in turn, since a hundred processes that start at once are a fault of their own.
var building sync.Mutex

// newSite starts a cluster. The test has until limit from then on.
func newSite(t testing.TB, limit time.Duration, p plan) *site {
	if p.heads > 1 { // The longest test has one head, and must not be last in line.
		building.Lock()
		defer building.Unlock()
	}
	r := lab.Within(t, limit)
	s := &site{lan: newLAN(r), program: r.Path("program")}
	self, err := os.Executable()
	r.Check(err, os.WriteFile(s.program, fmt.Appendf(nil, "#!/bin/sh\n%s=%q exec %q\n", folderVariable, r.Dir, self), 0o700))
	for i := range p.heads {
		s.heads = append(s.heads, &member{machine: s.addMachine(fmt.Sprint("head", i))})
		s.addresses = append(s.addresses, s.heads[i].ip+":7400")
	}
	list := strings.Join(s.addresses, ",")
	start := func(m *member, format string, args ...any) {
		line := fmt.Sprintf(format, args...) + " --timeouts " + cmp.Or(p.timeouts, "default")
		m.runs = append(m.runs, r.Under(slices.Concat(p.under, m.enter())...).Start("%s", line))
	}
	for i, head := range s.heads {
		if p.heads == 1 {
			start(head, "head --data-dir %s --listen %s", head, s.addresses[i])
		} else {
			start(head, "head --data-dir %s --listen %s --peers %s", head, s.addresses[i], list)
		}
	}
	for i := range p.nodes {
		s.nodes = append(s.nodes, &member{machine: s.addMachine(fmt.Sprint("node", i))})
		start(s.nodes[i], "node --name %s --data-dir %[1]s --simulate-gpus %d --cpus 64 --join %s", s.nodes[i], gpusPerNode, list)
	}
	s.client = s.dial()
	s.awaitNodes(client.NodeAlive, s.nodes...)
	return s
}

func (s *site) dial() *client.Client { return s.Dial(strings.Join(s.addresses, ",")) }

func (m *member) process() *lab.Process { return m.runs[len(m.runs)-1] }

// kill is kill -9 of the head or node alone, and not of what it has started.
func (m *member) kill() cure {
	if m.process().HasEnded() {
		m.Errorf("%s has ended by itself", m)
	}
	m.process().Kill()
	return m.restart
}

func (m *member) terminate() cure {
	m.Check(m.process().Prints("is listening").Cmd.Process.Signal(syscall.SIGTERM))
	return func() {
		m.process().Exits(0, "")
		m.restart()
	}
}

func (m *member) restart() { m.runs = append(m.runs, m.process().Again()) }

// said returns the lines of the members' logs that match a pattern.
func said(pattern string, members ...*member) (lines []string) {
	line := regexp.MustCompile(".*(" + pattern + ").*")
	for _, m := range members {
		for _, run := range m.runs {
			lines = append(lines, line.FindAllString(run.Output(), -1)...)
		}
	}
	return lines
}

// leader waits until all three heads are in touch.
func (s *site) leader() *member { return s.heads[s.Leader(s.client, s.addresses)] }

func (s *site) node(name string) *member {
	return s.nodes[slices.IndexFunc(s.nodes, func(m *member) bool { return m.name == name })]
}

func (s *site) awaitNodes(state client.NodeState, members ...*member) {
	s.Helper()
	for _, m := range members {
		s.Eventually(fmt.Sprint(m, " to be ", state), func() bool {
			nodes, _ := s.client.Nodes(s.Ctx)
			return slices.ContainsFunc(nodes, func(n client.NodeInfo) bool { return n.Name == m.name && n.State == state })
		})
	}
}

// await is Eventually for a condition that can say why it does not hold.
func (s *site) await(check func() error) {
	s.Helper()
	for err := check(); err != nil; err = check() {
		if time.Sleep(100 * time.Millisecond); s.Ctx.Err() != nil {
			s.Fatalf("waited in vain: %v", err)
		}
	}
}
