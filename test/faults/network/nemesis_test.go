//go:build faults

package network

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// A nemesis deals faults from a shuffled deck, so that no kind comes twice before each has come once. The seed
// fixes the faults and their lengths. Who leads, and what each one interrupts, is up to the machine.
type nemesis struct {
	*site
	random *rand.Rand
	deck   []fault
	// spared is a node that stays healthy, and in reach of most heads.
	spared *member
	// struck holds those that a standing fault has picked.
	struck []*member
	steps  strings.Builder
}

// A fault picks its victims, and returns what it has done.
type fault func(*nemesis) (string, cure)

func faults() []fault {
	deck := []fault{
		func(n *nemesis) (string, cure) {
			a, b := n.aNode(), n.aNode()
			return fmt.Sprint("cut ", a, " from ", b), cut(only(a.machine), only(b.machine))
		},
		func(n *nemesis) (string, cure) {
			a, b := n.theLeader(), n.aHead()
			return fmt.Sprint("cut ", a, " from ", b), cut(only(a.machine), only(b.machine))
		},
		func(n *nemesis) (string, cure) {
			a := n.theLeader()
			return fmt.Sprint("cut ", a, " from ", n.spared), cut(only(a.machine), only(n.spared.machine))
		},
		func(n *nemesis) (string, cure) {
			side := only(n.theLeader().machine, n.aNode().machine, n.aNode().machine)
			return fmt.Sprint("cut ", side, " from all but the clients"), cut(side, n.allBut(append(side, n.desk)...))
		},
		func(n *nemesis) (string, cure) {
			var cures []cure
			for _, head := range n.heads {
				if !slices.Contains(n.struck, head) {
					n.struck, cures = append(n.struck, head), append(cures, head.kill())
				}
			}
			return "kill -9 every other head", together(cures...)
		},
		func(n *nemesis) (string, cure) { return "lose 5% of the packets", n.lose(5) },
		func(n *nemesis) (string, cure) {
			some := only(n.aHead().machine, n.aNode().machine)
			return fmt.Sprint("delay by 50ms what is sent by ", some), n.delay(50*time.Millisecond, some...)
		},
	}
	for _, pick := range []func(*nemesis) *member{(*nemesis).theLeader, (*nemesis).aNode} {
		strike := func(what string, do func(*nemesis, *member) cure) {
			deck = append(deck, func(n *nemesis) (string, cure) {
				m := pick(n)
				return fmt.Sprintf(what, m), do(n, m)
			})
		}
		strike("kill -9 %s", func(_ *nemesis, m *member) cure { return m.kill() })
		strike("SIGTERM to %s", func(_ *nemesis, m *member) cure { return m.terminate() })
		strike("SIGSTOP to all on %s", func(_ *nemesis, m *member) cure { return m.hang() })
		strike("cut %s from all", func(n *nemesis, m *member) cure { return cut(only(m.machine), n.allBut(m.machine)) })
		strike("drop all from %s", func(n *nemesis, m *member) cure { return cutOneWay(only(m.machine), n.allBut(m.machine)) })
		strike("drop all to %s", func(n *nemesis, m *member) cure { return cutOneWay(n.allBut(m.machine), only(m.machine)) })
	}
	return deck
}

// pick returns the first member from an index on that no fault has, if there is one.
func (n *nemesis) pick(among []*member, from int) *member {
	for i := range among {
		if m := among[(from+i)%len(among)]; m != n.spared && !slices.Contains(n.struck, m) {
			n.struck = append(n.struck, m)
			return m
		}
	}
	return nil
}

func (n *nemesis) aNode() *member { return n.pick(n.nodes, n.random.IntN(len(n.nodes))) }
func (n *nemesis) aHead() *member { return n.pick(n.heads, n.random.IntN(len(n.heads))) }

// theLeader is the last head to have said that it leads, since none may be able to answer now.
func (n *nemesis) theLeader() *member {
	leader, latest := 0, ""
	for i, head := range n.heads {
		// Each line starts with its time.
		if lines := said("leading the cluster", head); len(lines) > 0 && lines[len(lines)-1] > latest {
			leader, latest = i, lines[len(lines)-1]
		}
	}
	return n.pick(n.heads, leader)
}

func (n *nemesis) waitUpTo(most time.Duration) {
	time.Sleep(time.Duration(n.random.Int64N(int64(most))))
}

func (n *nemesis) note(what string) {
	fmt.Fprintf(&n.steps, "\n%s %s", time.Now().Format("15:04:05.000"), what)
}

// step starts two faults, one a little after the other, and ends them in either order.
func (n *nemesis) step() {
	var cures []cure
	for len(cures) < 2 && n.headsStruck() < 2 { // A fault may need two heads.
		if len(n.deck) == 0 {
			n.deck = faults()
			n.random.Shuffle(len(n.deck), func(i, j int) { n.deck[i], n.deck[j] = n.deck[j], n.deck[i] })
		}
		what, end := n.deck[0](n)
		n.note(what)
		n.deck, cures = n.deck[1:], append(cures, together(end, func() { n.note("end of: " + what) }))
		n.waitUpTo(time.Second)
	}
	if n.waitUpTo(6 * time.Second); n.random.IntN(10) == 0 {
		time.Sleep(beyondGrace)
	}
	if n.random.IntN(2) == 0 {
		slices.Reverse(cures)
	}
	for _, end := range cures {
		end()
		n.waitUpTo(time.Second)
	}
	n.struck = nil
	n.waitUpTo(3 * time.Second)
}

func (n *nemesis) headsStruck() (count int) {
	for _, m := range n.struck {
		if slices.Contains(n.heads, m) {
			count++
		}
	}
	return count
}
