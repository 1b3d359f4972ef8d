//go:build faults

package heads

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/test/faults/internal/lab"
)

const member = "test/faults/internal/member"

// upgrade is a cluster whose job has a rank of this release, and one of the next.
type upgrade struct {
	rig
	trio
	client *client.Client
	job    *client.Job
}

// This test program is a client of the old release throughout.
func TestHeadsAndThenNodesAreUpgradedUnderARunningJob(t *testing.T) {
	_, protocol := release.Own.Protocols()
	lab.Link(t, ".", release.Own, member)
	lab.Link(t, "next", release.Stamp(fmt.Sprintf("next %d-%d", protocol, protocol+1)), "cmd/head", "cmd/node", "cmd/muster", member)
	u := upgrade{rig: newRig(t)}
	u.trio = u.startTrio()
	nodes := map[string]*lab.Process{"a": u.StartNode("a", u.list), "b": u.StartNode("b", u.list)}
	u.client = u.Dial(u.list)
	u.submit()
	u.works()

	// An old leader takes a new follower, and a new node.
	first := (u.Leader(u.client, u.addresses) + 1) % 3
	u.replaceHead(first, "next/")
	early := u.StartNodeOf("next/", "early", u.list)
	u.admitted("early", protocol)
	u.drives()
	u.stop(early)

	// A new leader takes old followers, and an old node.
	for leader := u.Leader(u.client, u.addresses); leader != first; leader = u.Leader(u.client, u.addresses) {
		u.replaceHead(leader, "")
	}
	u.stop(u.StartNode("late", u.list))
	u.admitted("late", protocol)
	u.replaceHead((first+1)%3, "next/")
	u.replaceHead((first+2)%3, "next/")
	if info := u.works(); info.Workers[0].Generation != 1 {
		t.Errorf("the heads' upgrade has restarted the job: %+v", info)
	}

	for _, name := range []string{"a", "b"} {
		u.muster("next/", "node drain %s --deadline 0", name).Exits(0, "is drained")
		u.stop(nodes[name])
		u.StartNodeOf("next/", name, u.list)
		u.admitted(name, protocol+1)
		u.muster("", "node resume %s", name).Exits(0, "")
		u.works()
		u.drives()
	}
	if info := u.works(); info.Workers[0].Generation < 2 || info.Workers[0].Restarts > 0 {
		t.Errorf("the job should have moved, and spent no restart: %+v", info)
	}
	u.muster("", "nodes").Exits(0, `(?s)\na +ALIVE [^\n]* next.*\nb +ALIVE [^\n]* next.*\nlate +DEAD [^\n]* `+regexp.QuoteMeta(release.Version))
	u.muster("", "head list").Exits(0, `(?s)( next .*){3}`)
}

func (u *upgrade) submit() {
	programs := []string{lab.Program("member"), lab.Program("next/member")}
	command := slices.Concat([]string{"sh", "-c", `shift $RANK; exec "$1" train "$0"`, u.Path("steps")}, programs)
	var err error
	u.job, err = u.client.Submit(u.Ctx, job.Spec{Strategy: placement.Spread, Roles: []job.Role{
		{Name: "train", Workers: 2, Command: command, Resources: placement.Resources{"GPU": 1}},
	}})
	u.Check(err)
}

func (u *upgrade) muster(folder, line string, args ...any) *lab.Process {
	return u.Under("env", "MUSTER_ADDRESS="+u.list).Start("%smuster %s", folder, fmt.Sprintf(line, args...))
}

func (u *upgrade) stop(p *lab.Process) {
	u.Check(p.Cmd.Process.Signal(syscall.SIGTERM))
	p.Exits(0, "")
}

// replaceHead starts the program in a folder on the same data, and waits for it as an operator would.
func (u *upgrade) replaceHead(i int, folder string) {
	u.stop(u.heads[i])
	u.heads[i] = u.Start("%shead --data-dir head%d --listen %s --peers %s", folder, i, u.addresses[i], u.list)
	u.Leader(u.client, u.addresses)
	u.works()
}

// admitted checks the protocol that the leader speaks with a node.
func (u *upgrade) admitted(node string, protocol int) {
	pattern := regexp.MustCompile(fmt.Sprintf(`node joined.*"node": "%s".*"protocol": %d\b`, node, protocol))
	if !slices.ContainsFunc(u.heads, func(head *lab.Process) bool { return pattern.MatchString(head.Output()) }) {
		u.Errorf("no head has printed %s", pattern)
	}
}

// works checks that both ranks take steps, and that the command of each release runs another job.
func (u *upgrade) works() (info client.JobInfo) {
	u.Helper()
	before, _ := os.ReadFile(u.Path("steps"))
	u.Eventually("a step of each rank", func() bool {
		var err error
		if info, err = u.job.Info(u.Ctx); err != nil || !info.Ended.IsZero() {
			u.Fatalf("the job is %+v, %v", info, err)
		}
		all, _ := os.ReadFile(u.Path("steps"))
		stepped := func(version string) bool {
			return strings.Contains(string(all[len(before):]), fmt.Sprintf("generation %d of %s has the sum 3\n", info.Workers[0].Generation, version))
		}
		return len(info.Endpoints()) == 2 && stepped(release.Version) && stepped("next")
	})
	for _, folder := range []string{"", "next/"} {
		u.muster(folder, "run --workers 2 -- printenv WORLD_SIZE").Exits(0, `\[1\] 2`)
	}
	return info
}

// drives has a driver of each release call actors of both, which load each other's weights.
func (u *upgrade) drives() {
	u.Helper()
	old := regexp.QuoteMeta(release.Version)
	for driver, other := range map[string]string{"member": "next/member", "next/member": "member"} {
		p := u.Under("env", "MUSTER_ADDRESS="+u.list).Start("%s drive %s", driver, lab.Program(other))
		p.Exits(0, old+" has loaded next")
		p.Prints("next has loaded " + old)
	}
}

func TestDistantReleaseIsRefusedByName(t *testing.T) {
	_, protocol := release.Own.Protocols()
	lab.Link(t, "distant", release.Stamp(fmt.Sprintf("distant %d-%d", protocol+1, protocol+2)), "cmd/head")
	r, near, far := newRig(t), lab.Address(), lab.Address()
	r.Start("head --data-dir near --listen %s", near)
	r.Start("distant/head --data-dir far --listen %s", far).Prints("leading")
	says := fmt.Sprintf(`this side is Muster %s \(.*\), and the peer is Muster distant \(protocols %d to %d\); upgrade this side`,
		regexp.QuoteMeta(release.Version), protocol+1, protocol+2)
	r.Start("node --name a --data-dir a --join %s", far).Exits(1, says)
	r.Start("muster nodes --address %s", far).Exits(1, says+", one release at a time\n")
	r.Start("muster head add %s --address %s", far, near).Exits(1, says+", one release at a time\n")
}
