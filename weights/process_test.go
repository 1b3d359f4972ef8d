package weights_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/testkit/nccltest"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/store"
	"github.com/muster/muster/weights"
)

const (
	indexVariable, storeVariable = "WEIGHTS_TEST_PROCESS", "WEIGHTS_TEST_STORE"
	nobody                       = -1
)

// A process is one of several that run the same test.
type process struct {
	*testing.T
	index, count int
	store        *store.Client
}

// inProcesses runs body in so many new processes. All must pass, but for the victim, which must be killed.
func inProcesses(t *testing.T, count, victim int, body func(p *process)) {
	if index, err := strconv.Atoi(os.Getenv(indexVariable)); err == nil {
		p := &process{t, index, count, must(store.Dial(t.Context(), os.Getenv(storeVariable)))}
		defer p.store.Close()
		body(p)
		if victim != nobody {
			p.count--
		}
		p.meet("the end") // The others may still need this one's endpoint.
		return
	}
	server := must(store.Listen("127.0.0.1:0", store.Config{Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}))
	defer server.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	atOnce(count, func(i int) error {
		command := exec.CommandContext(ctx, must(os.Executable()), "-test.v", "-test.timeout=2m", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
		command.Env = append(append(os.Environ(), nccltest.Env(i)...), fmt.Sprint(indexVariable, "=", i), fmt.Sprint(storeVariable, "=", server.Addr()))
		output, err := command.CombinedOutput()
		passed, killed := err == nil && strings.Contains(string(output), "--- PASS: "+t.Name()), fmt.Sprint(err) == "signal: killed"
		if ctx.Err() == nil && (i == victim && !killed || i != victim && !passed) {
			t.Errorf("process %d: %v\n%s", i, err, output)
			cancel()
		}
		return nil
	})
}

func (p *process) meet(name string) { check(p.store.Barrier(p.Context(), name, p.count)) }

// join forms a group on the host, of the processes from first up to end.
func (p *process) join(name string, first, end int) transport.Group {
	group := must(collective.Join(p.Context(), collective.Config{
		Master: os.Getenv(storeVariable), Name: name, Rank: p.index - first, Size: end - first, Key: configFor("").Key,
	}))
	p.Cleanup(func() { group.Close() })
	return group
}

func (p *process) announce(offer weights.Offer) {
	check(p.store.Set(p.Context(), fmt.Sprint("offer ", offer.Version), must(json.Marshal(offer))))
}

func (p *process) offer(version uint64) (offer weights.Offer) {
	check(json.Unmarshal(must(p.store.Get(p.Context(), fmt.Sprint("offer ", version))), &offer))
	return offer
}

func die() {
	check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	select {}
}

// doomed is an endpoint whose process is killed when it has registered some tensors, and so is in the midst of Publish.
type doomed struct {
	transport.Endpoint
	left int
}

func (e *doomed) Register(memory transport.Memory) (transport.Region, error) {
	if e.left--; e.left == 0 {
		die()
	}
	return e.Endpoint.Register(memory)
}

func TestATrainerRankIsKilledWhileItPublishes(t *testing.T) {
	for victim := range 2 {
		t.Run(fmt.Sprint("rank", victim), func(t *testing.T) {
			inProcesses(t, 3, victim, func(p *process) {
				trainer := overTCP.rank(t, fmt.Sprint("trainer-", p.index), fsdp(p.index, 3))
				among := weights.Among(p.join("trainer", 0, 3))
				server := overTCP.server(t, "server", tp(0, 1))
				server.load(must(trainer.publish(one, among)).Offer())
				if p.meet("loaded"); p.index == victim {
					trainer.endpoint.Endpoint = &doomed{trainer.endpoint.Endpoint, 5}
				}
				publication, err := trainer.publish(two, among)
				wantError(t, err, transport.ErrPeerLost, "version 2", fmt.Sprint("rank ", victim))
				if left := trainer.endpoint.registered.Load(); publication != nil || left != 0 {
					t.Errorf("there is a publication, or %d registrations", left)
				}
				server.wantHeld(one)
			})
		})
	}
}

// A former makes the group that moves the bytes, from one on the host.
type former func(p *process, host transport.Group) transport.Group

func onTheHost(_ *process, host transport.Group) transport.Group { return host }

func TestAGroupReshardsAcrossProcesses(t *testing.T) { reshardInAGroup(t, overSHM, onTheHost, "shm") }

// reshardInAGroup has two trainer ranks feed an instance of two, and a third server behind the first.
func reshardInAGroup(t *testing.T, m medium, form former, backend string) {
	inProcesses(t, 5, nobody, func(p *process) {
		group, model := form(p, p.join("all", 0, 5)), reference{frozen: map[string]bool{"embedding": true}}
		defer group.Close()
		if p.index < 2 {
			trainer, among := m.rank(t, fmt.Sprint("trainer-", p.index), fsdp(p.index, 2)), weights.Among(p.join("trainer", 0, 2))
			for model.version = 1; model.version <= 4; model.version++ {
				publication := must(trainer.publish(model, among))
				p.announce(publication.Offer())
				check(publication.Send(t.Context(), group))
				check(publication.Retire(t.Context()))
			}
			return
		}
		server := m.server(t, fmt.Sprint("server-", p.index), tp(p.index%2, 2), weights.Over(group), weights.Among(p.join("servers", 2, 5)))
		for _, opts := range [][]weights.Option{nil, {weights.WithBucketSize(1)}, {weights.WithBucketSize(0)}, {weights.InPlace()}} {
			model.version++
			result := server.load(p.offer(model.version), opts...)
			server.wantHeld(model)
			wantOnlyWhatChanged(server, model, result)
			if result.Backend != backend || result.Notes != nil || server.endpoint.reads.Load() != 0 {
				t.Errorf("got %#v; want all through the group, over %s", result, backend)
			}
		}
	})
}

func TestARelayInAGroupIsKilled(t *testing.T) { killARelayInAGroup(t, overSHM, onTheHost) }

func killARelayInAGroup(t *testing.T, m medium, form former) {
	const victim = 2
	inProcesses(t, 4, victim, func(p *process) {
		group := form(p, p.join("all", 0, 4))
		defer group.Close()
		if p.index == 0 {
			publication := must(m.rank(t, "trainer", fsdp(0, 1)).publish(one))
			p.announce(publication.Offer())
			wantError(t, publication.Send(t.Context(), group), transport.ErrPeerLost, "rank 2")
			check(publication.Retire(t.Context()))
			return
		}
		server := m.server(t, fmt.Sprint("server-", p.index), tp(0, 1))
		result := server.load(p.offer(1), weights.Over(&tapped{Group: group, before: func(step int64) {
			if p.index == victim && step == 6 {
				die()
			}
		}}))
		server.wantHeld(one)
		if !strings.Contains(fmt.Sprint(result.Notes), "the group failed: rank 2") {
			t.Errorf("got %#v", result)
		}
	})
}
