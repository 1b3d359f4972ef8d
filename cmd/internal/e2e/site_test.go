//go:build faults

package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/worker"
)

// This binary is also the actor that the tests ship. A worker must not get as far as TestMain.
func init() {
	worker.Register("resident", newResident)
	worker.Main()
}

// newResident opens all that a worker can listen on. A call has it link to an endpoint afresh, and meet the other rank.
func newResident(ctx context.Context, w *worker.Worker) error {
	endpoint, err := w.OpenEndpoint()
	if err != nil {
		return err
	}
	if _, err := endpoint.Serve("greet", func(l transport.Link) { <-l.Done() }); err != nil {
		return err
	}
	if _, err := w.Publish(ctx, "greet", endpoint.Address()); err != nil {
		return err
	}
	group, err := w.JoinGroup(ctx, "residents")
	if err != nil {
		return err
	}
	worker.Handle(w, func(ctx context.Context, _ visit) (struct{}, error) {
		fmt.Println("visited")
		other := w.Self()
		other.Rank = 1 - other.Rank
		address, err := w.Find(ctx, other, "greet")
		if err != nil {
			return struct{}{}, err
		}
		link, err := endpoint.Dial(ctx, address, "greet")
		if err != nil {
			return struct{}{}, err
		}
		defer link.Close()
		return struct{}{}, group.Barrier(ctx)
	})
	return nil
}

type visit struct{ Luggage []byte }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// site is a head and two nodes, with two actors in a group, and a job that has a store.
type site struct {
	*machine
	token, head string
	keys        *auth.Keys
	daemons     []*process
}

// newSite gives the first node the flags. The second has the default address.
func newSite(t *testing.T, flags ...string) *site {
	if interfaces := must(net.Interfaces()); slices.ContainsFunc(interfaces, func(i net.Interface) bool {
		return i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0
	}) {
		t.Fatal("this test needs a network namespace that has only loopback: run make test-faults")
	}
	s := &site{machine: newMachine(t), token: auth.NewToken()}
	s.keys, s.head = must(auth.NewKeys([]byte(s.token))), s.headAddress("127.0.0.1")
	s.env = append(s.env, "MUSTER_TOKEN="+s.token)
	s.daemons = []*process{
		s.start("head --log-level debug --data-dir head --listen", s.head),
		s.start("node --log-level debug --cpus 4 --name a --data-dir a --http 127.0.0.1:0", flags...),
		s.start("node --log-level debug --cpus 4 --name b --data-dir b"),
	}
	for _, node := range s.daemons[1:] {
		node.Prints("joined the cluster")
	}
	s.start("muster run --detach --name idle -- sh -c", "env; exec sleep 9000").exits(0)
	s.as(func(ctx context.Context, c *client.Client) {
		request := placement.Request{Name: "home", Strategy: placement.StrictSpread, Bundles: placement.Repeat(2, placement.Resources{"CPU": 1})}
		must(must(c.Reserve(ctx, request, client.Detached())).Spawn(ctx, "resident", client.WithName("residents")))
	})
	s.shows("muster job logs idle", "MASTER_PORT")
	s.serves()
	return s
}

// as runs use with a client that has made no connection before.
func (s *site) as(use func(context.Context, *client.Client)) {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	c := must(client.Dial(ctx, client.WithAddress(s.head), client.WithToken(s.token)))
	defer c.Close()
	use(ctx, c)
}

// serves makes new connections to the head, both nodes, both actors and their endpoints, and checks that nothing has restarted.
func (s *site) serves() {
	s.t.Helper()
	s.as(func(ctx context.Context, c *client.Client) {
		if _, err := client.CallAll[struct{}](ctx, must(c.Actors(ctx, "residents")), visit{}); err != nil {
			s.t.Fatal(err)
		}
		for line, err := range must(c.Group(ctx, "home")).Logs(ctx) {
			if err != nil || line.Generation != 1 {
				s.t.Fatalf("the actors' log has %+v, %v", line, err)
			}
		}
	})
	for _, daemon := range s.daemons {
		if daemon.HasEnded() {
			s.t.Fatalf("%v has ended", daemon.Cmd.Args)
		}
	}
}

// procs returns the folder in /proc of each process that the site has started, at any remove.
func (s *site) procs() (dirs []string) {
	for _, path := range must(filepath.Glob("/proc/[0-9]*/environ")) {
		if env, _ := os.ReadFile(path); strings.Contains(string(env), "HOME="+s.dir+"\x00") {
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	return dirs
}
