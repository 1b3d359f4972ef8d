//go:build faults

package network

import (
	"flag"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/placement"
)

var strain = flag.Duration("strain", 45*time.Second, "how long packet loss goes on")

// beyondGrace is long enough for any verdict on one node, or on a client.
var beyondGrace = timing.Default().Grace + 5*time.Second

// A busySite has workers on every node, and a client that holds them by its lease. No fault may disturb either.
type busySite struct {
	*service
	workers int
}

func newBusySite(t *testing.T, p plan, period time.Duration) busySite {
	t.Parallel()
	s := newSite(t, period+3*time.Minute, p)
	for _, node := range s.nodes {
		s.run(s.pinned("on-"+node.name, node))
	}
	b := busySite{service: s.startService()}
	b.workers = len(s.nodes) + len(b.replicas)
	// Rank 0 reaches one of the others in each round, and only a head can say where a peer is at first.
	b.serve(0)
	b.serve(0)
	return b
}

// undisturbed checks that nothing has been given up, and that each node takes orders.
func (b busySite) undisturbed() {
	b.Helper()
	everywhere := placement.Request{Strategy: placement.StrictSpread, Bundles: placement.Repeat(len(b.nodes), placement.Resources{"CPU": 1})}
	group, err := b.client.Reserve(b.Ctx, everywhere, client.Detached())
	b.Check(err)
	b.Check(group.Release(b.Ctx))
	if lines := said("node is dead", b.heads...); len(lines) > 0 {
		b.Errorf("a head has given up on the healthy:\n%s", strings.Join(lines, "\n"))
	}
	b.stillHeld()
	running := 0
	for _, node := range b.nodes {
		running += node.gpusInUse()
	}
	if starts := strings.Count(b.testimony("starts"), "\n"); starts != b.workers || running != b.workers {
		b.Errorf("of %d workers, %d run, after %d starts", b.workers, running, starts)
	}
	b.recovers()
	b.noViolations()
}

func TestBusyCPUsKillNoNode(t *testing.T) {
	// The whole cluster shares one CPU with the hogs, which leaves the others to the other tests.
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	b := newBusySite(t, plan{heads: 3, nodes: 3, under: []string{"taskset", "-c", fmt.Sprint(cpu)}}, beyondGrace)
	for range 16 {
		hog := exec.Command("taskset", "-c", fmt.Sprint(cpu), "sh", "-c", "while :; do :; done")
		b.Check(hog.Start())
		t.Cleanup(func() { _, _ = hog.Process.Kill(), hog.Wait() })
	}
	b.serve(beyondGrace)
	b.undisturbed()
}

func TestPacketLossKillsNoNode(t *testing.T) {
	b := newBusySite(t, plan{heads: 3, nodes: 5}, *strain)
	b.lose(5)
	// Now and then, a new link between workers loses so many packets that it is given up.
	for end := time.Now().Add(*strain); time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
		b.recovers()
	}
	b.undisturbed()
	t.Logf("%d terms in %v", len(said("leading the cluster", b.heads...)), *strain)
}

func TestPausesOfASecondKillNoNode(t *testing.T) {
	b := newBusySite(t, plan{heads: 3, nodes: 3}, time.Minute)
	for _, node := range b.nodes {
		for _, m := range []*member{node, b.leader()} {
			resume := m.hang()
			time.Sleep(time.Second)
			resume()
			b.serve(2 * time.Second)
		}
	}
	b.serve(beyondGrace)
	b.undisturbed()
}

func TestCutBetweenTwoNodesKillsNeither(t *testing.T) {
	b := newBusySite(t, plan{heads: 3, nodes: 3}, beyondGrace)
	heal := cut(only(b.nodes[0].machine), only(b.nodes[1].machine))
	time.Sleep(beyondGrace)
	heal()
	b.undisturbed()
}

func TestNodeThatIsCutFromTheLeaderAloneStaysInService(t *testing.T) {
	b := newBusySite(t, plan{heads: 3, nodes: 5}, beyondGrace)
	leader := only(b.leader().machine)
	cut(leader, only(b.nodes[0].machine))
	cutOneWay(leader, only(b.nodes[1].machine))
	b.serve(beyondGrace)
	cutOneWay(only(b.nodes[2].machine), leader)
	b.serve(beyondGrace)
	b.undisturbed()
}

func TestSlowPresetBearsLossDelayAndStalls(t *testing.T) {
	b := newBusySite(t, plan{heads: 3, nodes: 3, timeouts: "slow"}, 2*time.Minute)
	leader := b.leader()
	b.lose(10)
	b.delay(50*time.Millisecond, b.allBut(b.desk)...)
	b.recovers()
	for _, stall := range []func() cure{
		b.nodes[0].hang,
		leader.hang,
		// This takes one command to start and one to end, so a busy machine does not make it much longer.
		func() cure { return cutOneWay(b.allBut(b.nodes[1].machine), only(b.nodes[1].machine)) },
	} {
		end := stall()
		time.Sleep(2 * timing.Default().Silence)
		end()
		time.Sleep(timing.Slow().Silence) // Any verdict on this stall has been given.
	}
	b.undisturbed()
}
