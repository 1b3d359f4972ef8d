//go:build faults

package heads

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/test/faults/internal/lab"
)

func TestEveryHeadIsReplacedWhileAJobRuns(t *testing.T) {
	r := newRig(t)
	a, b, c := lab.Address(), lab.Address(), lab.Address()
	first := r.Start("head --data-dir a0 --listen %s", a)
	node := r.StartNode("a", a)
	idle := r.Dial(a)
	r.Sleeper(idle, "keep", 1, 0)

	muster := func(line string, args ...any) *lab.Process {
		return r.Start("muster head %s --address %s,%s,%s", fmt.Sprintf(line, args...), a, b, c)
	}
	muster("remove %s", a).Exits(1, "the only head that votes")
	muster("add %s", b).Exits(1, "start it first")
	founder := r.Start("head --data-dir own --listen %s", b).Prints("leading")
	r.Start("muster head add %s --address %s", b, a).Exits(1, "has a ledger of its own")
	founder.Kill()
	slow := r.Start("head --data-dir b0 --listen %s --standby --timeouts slow", b).Prints("muster head add")
	muster("add %s", b).Exits(1, "start it with the leader's, --timeouts default")
	slow.Kill()

	second := r.Start("head --data-dir b0 --listen %s --standby", b).Prints("muster head add")
	third := r.Start("head --data-dir c0 --listen %s --standby", c).Prints("muster head add")
	muster("add %s", b).Exits(0, "2 of 2 heads answer")
	muster("add %s", c).Exits(0, c+" +FOLLOWER")
	muster("add %s", c).Exits(0, c+" +FOLLOWER")
	node.Prints(fmt.Sprintf(`joined the cluster.*%s.*%s.*%s`, a, b, c))

	third.Kill()
	muster("remove %s", b).Exits(1, "only 1 of 2 heads would answer")
	third.Again().Prints("listening")
	muster("remove %s", a).Exits(0, "is removed") // It leads.
	first.Kill()
	muster("remove %s", a).Exits(1, "not found")
	muster("remove %s", b).Exits(0, c+" +LEADER")
	second.Kill()

	// The client and the node were only ever given the first head, and only that was given the job's folder.
	r.create(idle, "after")
	r.hasGroups(idle, "keep", "after")
	r.Undisturbed()
	r.StartNode("b", c)
	node.Kill()
	r.Started("keep", 2)
}

func TestHeadThatNeverCatchesUpHoldsUpNothing(t *testing.T) {
	r, at, other := newRig(t), lab.Address(), lab.Address()
	r.Start("head --data-dir head --listen %s", at)
	r.StartNode("a", at)
	c := r.Dial(at)
	_, err := c.Create(r.Ctx, bulky("large"), client.Detached())
	r.Check(err)
	r.smallDisk("other")
	r.Start("head --data-dir other --listen %s --standby", other).Prints("listening")
	r.fill("other")
	r.Start("muster head add %s --address %s", other, at).Prints("has not caught up: .* is full")
	r.Sleeper(c, "keep", 1, 0)
	r.Start("muster head remove %s --address %s", other, at).Exits(0, "is removed")
}

func TestEmptiedHeadsElectNobodyAndFoundNothing(t *testing.T) {
	r := newRig(t)
	trio := r.startTrio()
	r.StartNode("a", trio.list)
	c := r.Dial(trio.list)
	r.Sleeper(c, "keep", 1, 0)
	leader := r.Leader(c, trio.addresses)
	emptied, stale := (leader+1)%3, (leader+2)%3
	empty := func(i int) *lab.Process {
		trio.heads[i].Kill()
		r.Check(os.RemoveAll(r.Path(fmt.Sprint("head", i))))
		trio.heads[i] = trio.heads[i].Again()
		return trio.heads[i]
	}

	// Only the leader and the head that is then emptied have this group.
	trio.heads[stale].Kill()
	r.create(c, "acknowledged")
	trio.heads[leader].Kill()
	empty(emptied).Prints("no ledger yet")
	trio.heads[stale] = trio.heads[stale].Again().Prints(`(?s)(requestVote.*another data folder.*){3}|leading the cluster`)
	r.hasNoLeader(trio.list)

	trio.heads[leader] = trio.heads[leader].Again()
	r.hasGroups(c, "keep", "acknowledged")
	r.Leader(c, trio.addresses) // The emptied head has been taken in again.

	// Two empty heads are a majority of --peers, but the third has the ledger.
	trio.heads[2].Kill()
	trio.heads[1].Kill()
	empty(0)
	empty(1).Prints("no ledger yet")
	r.hasNoLeader(trio.list)
	r.Undisturbed()

	trio.heads[0].Kill()
	trio.heads[1].Kill()
	r.Start("muster snapshot save file --data-dir head2").Exits(0, "groups and jobs: +2")
	r.Start("muster snapshot restore file --data-dir restored").Exits(0, "")
	r.Start("head --data-dir restored --listen %s", trio.addresses[2])
	_, err := c.Reserve(r.Ctx, sliver("after"), client.Detached())
	r.Check(err)
	r.hasGroups(c, "keep", "acknowledged", "after")
	r.Undisturbed()
}

// hasNoLeader waits out several elections.
func (r rig) hasNoLeader(heads string) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Ctx, 2*time.Second)
	defer cancel()
	if c, err := client.Dial(ctx, client.WithAddress(heads), client.WithToken(lab.Token)); !errors.Is(err, client.ErrUnreachable) {
		r.Fatalf("a head leads: %v", errors.Join(err, c.Close()))
	}
}

func TestEmptiedFounderDoesNotRivalItsCluster(t *testing.T) {
	r, at := newRig(t), lab.Address()
	first := r.Start("head --data-dir first --listen %s", at)
	c := r.Dial(at)
	for i := range 2 {
		other := lab.Address()
		r.Start("head --data-dir other%d --listen %s --standby", i, other).Prints("listening")
		r.Check(c.AddHead(r.Ctx, other))
	}
	r.create(c, "before")
	r.Check(os.RemoveAll(first.Kill().Path("first")))
	first.Again().Exits(1, "other heads count .* as one of theirs")
	r.hasGroups(c, "before")
}

func TestLeaderThatIsCutOffGrantsAndKillsNothing(t *testing.T) {
	r := newRig(t)
	trio := r.startTrio()
	r.StartNode("a", trio.list)
	c := r.Dial(trio.list)
	r.Sleeper(c, "keep", 1, 0)
	leader := r.Leader(c, trio.addresses)
	others := func(signal syscall.Signal) {
		r.Check(trio.heads[(leader+1)%3].Cmd.Process.Signal(signal), trio.heads[(leader+2)%3].Cmd.Process.Signal(signal))
	}
	others(syscall.SIGSTOP)
	for _, other := range []int{(leader + 1) % 3, (leader + 2) % 3} { // Its threads run on until one has taken the signal.
		_, err := syscall.Wait4(trio.heads[other].Cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
		r.Check(err)
	}
	brief, cancel := context.WithTimeout(r.Ctx, 2*time.Second)
	defer cancel()
	if _, err := c.Create(brief, sliver("refused")); err == nil {
		t.Error("one head of three has granted a group")
	}
	trio.heads[leader].Prints("no longer leading")
	others(syscall.SIGCONT)
	r.create(c, "after")
	r.Undisturbed()
}

func TestTimeoutsMustMatchTheLeaders(t *testing.T) {
	r, at := newRig(t), lab.Address()
	r.Start("head --data-dir x --timeouts probe=2s").Exits(2, "silence .* must be at least 4 × probe")
	r.Start("node --data-dir x --join %s --timeouts fast", at).Exits(2, "default or slow")
	head := r.Start("head --data-dir head --listen %s", at)
	node := r.StartNode("a", at)
	c := r.Dial(at)
	r.Sleeper(c, "keep", 1, 0)

	head.Kill()
	r.Start("head --data-dir head --listen %s --timeouts slow,repair=10m", at).Prints("a node has other time-outs")
	r.Undisturbed()
	r.Start("node --name b --data-dir b --join %s", at).Exits(1, "start it with --timeouts slow,repair=10m")
	r.Start("node --name b --data-dir b --simulate-gpus 1 --timeouts slow --join %s", at).Prints("joined the cluster")
	node.Kill()
	r.Started("keep", 2)
}
