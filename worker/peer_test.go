package worker_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/job"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/worker"
)

// crew is a spawn whose workers the test drives itself.
type crew struct {
	client.Actors
	// workers has the first generation by rank, and born each later one.
	workers []*worker.Worker
	born    chan *worker.Worker
}

type crash struct{}

// spawn starts actors of a kind that is the test's own.
func spawn(t *testing.T, group *client.Group, kind string, opts ...client.SpawnOption) *crew {
	t.Helper()
	c := &crew{born: make(chan *worker.Worker, 8)}
	worker.Register(t.Name()+kind, func(_ context.Context, w *worker.Worker) error {
		worker.Handle(w, func(context.Context, crash) (struct{}, error) { panic("told to") })
		c.born <- w
		return nil
	})
	var err error
	if c.Actors, err = group.Spawn(t.Context(), t.Name()+kind, opts...); err != nil {
		t.Fatal(err)
	}
	c.workers = make([]*worker.Worker, len(c.Actors))
	for range c.Actors {
		w := <-c.born
		c.workers[w.Rank()] = w
	}
	return c
}

func (c *crew) crash(t *testing.T, rank int) {
	t.Helper()
	if _, err := client.Call[struct{}](t.Context(), c.Actors[rank], crash{}); !errors.Is(err, client.ErrPanic) {
		t.Fatal(err)
	}
}

// addressOf is never dialled. It tells workers, and their generations, apart.
func addressOf(w *worker.Worker) transport.Address {
	return transport.Address{HostPort: "127.0.0.1:1", Name: w.String(), Generation: w.Generation()}
}

func publish(t *testing.T, w *worker.Worker, name string, address transport.Address) (withdraw func()) {
	t.Helper()
	withdraw, err := w.Publish(t.Context(), name, address)
	if err != nil {
		t.Fatal(err)
	}
	return withdraw
}

func wantFound(t *testing.T, w *worker.Worker, peer worker.Peer, name string, want transport.Address) {
	t.Helper()
	if got, err := w.Find(t.Context(), peer, name); err != nil || got != want {
		t.Fatalf("found %+v (%v), want %+v", got, err, want)
	}
}

// wantWait asks until Find waits for this reason. It must find nothing meanwhile.
func wantWait(t *testing.T, w *worker.Worker, peer worker.Peer, name, reason string) {
	t.Helper()
	for patience := 10 * time.Millisecond; ; patience *= 2 {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		address, err := w.Find(ctx, peer, name)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || patience > 15*time.Second {
			t.Fatalf("found %v (%v), want a wait because %s", address, err, reason)
		} else if strings.Contains(err.Error(), reason) {
			return
		}
	}
}

func wantRefused(t *testing.T, w *worker.Worker, peer worker.Peer, want error, text string) {
	t.Helper()
	_, err := w.Find(t.Context(), peer, "a")
	if wantSaid(t, err, text); !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

// finding starts a Find, and returns what waits for it.
func finding(t *testing.T, w *worker.Worker, peer worker.Peer, name string) func() (transport.Address, error) {
	var address transport.Address
	done := make(chan error, 1)
	go func() {
		var err error
		address, err = w.Find(t.Context(), peer, name)
		done <- err
	}()
	return func() (transport.Address, error) {
		err := <-done
		return address, err
	}
}

func TestFindGivesWhatIsPublishedNow(t *testing.T) {
	_, group := start(t, clustertest.Config{})
	asker, pool := spawn(t, group, "asker", client.InBundles(0)).workers[0], spawn(t, group, "pool").workers
	far := worker.Peer{Role: t.Name() + "pool", Rank: 1}

	early := finding(t, asker, far, "a")
	publish(t, pool[0], "a", addressOf(pool[0]))
	publish(t, pool[1], "b", addressOf(asker))
	wantWait(t, asker, far, "a", `find "a" of `+t.Name()+"pool rank 1: it has not published that on node node-1")
	withdrawFirst := publish(t, pool[1], "a", addressOf(pool[1]))
	if got, err := early(); err != nil || got != addressOf(pool[1]) {
		t.Errorf("the early call found %v (%v)", got, err)
	}
	wantFound(t, asker, pool[0].Self(), "a", addressOf(pool[0]))
	wantFound(t, pool[1], pool[1].Self(), "b", addressOf(asker))

	moved := transport.Address{HostPort: "127.0.0.1:2"}
	withdrawSecond := publish(t, pool[1], "a", moved)
	wantFound(t, asker, far, "a", moved)
	withdrawFirst()
	wantFound(t, asker, far, "a", moved)
	withdrawSecond()
	withdrawSecond()
	wantWait(t, asker, far, "a", "has not published")

	cutShort := finding(t, asker, far, "a")
	wantWait(t, asker, far, "a", "has not published")
	asker.Close()
	_, late := asker.Publish(t.Context(), "a", moved)
	if _, err := cutShort(); !errors.Is(err, transport.ErrClosed) || !errors.Is(late, transport.ErrClosed) {
		t.Errorf("a closed worker got %v and %v", err, late)
	}
}

func TestBadNamesAreRefusedAtOnce(t *testing.T) {
	_, group := start(t, clustertest.Config{})
	w := spawn(t, group, "").workers[0]
	for text, peer := range map[string]worker.Peer{
		`has only the roles ["` + t.Name(): {Role: "decoder"},
		"ranks are numbered below 2":       {Role: t.Name(), Rank: 2},
		"instances are numbered below 1":   {Role: t.Name(), Instance: 1},
		"out of range":                     {Role: t.Name(), Rank: -1 << 32},
		"name is empty":                    {},
		"not valid UTF-8":                  {Role: "\xff"},
	} {
		wantRefused(t, w, peer, worker.ErrNoPeer, text)
	}
	for text, name := range map[string]string{"name is empty": "", "the limit is 253": strings.Repeat("n", 254)} {
		_, err := w.Find(t.Context(), w.Self(), name)
		wantSaid(t, err, text)
		_, err = w.Publish(t.Context(), name, addressOf(w))
		wantSaid(t, err, text)
	}
	for text, address := range map[string]transport.Address{"no host and port": {}, "the limit is 1024": {HostPort: strings.Repeat("h", 1025)}} {
		_, err := w.Publish(t.Context(), "a", address)
		wantSaid(t, err, text)
	}

	var withdraw func()
	for i := range 64 {
		withdraw = publish(t, w, fmt.Sprint(i), addressOf(w))
	}
	_, err := w.Publish(t.Context(), "more", addressOf(w))
	wantSaid(t, err, "at most 64 addresses")
	withdraw()
	publish(t, w, "more", addressOf(w))
}

func TestSpawnsOfOneKindAreToldApartByName(t *testing.T) {
	_, group := start(t, clustertest.Config{})
	first, second := spawn(t, group, "", client.InBundles(0)), spawn(t, group, "", client.InBundles(1))
	named := spawn(t, group, "", client.InBundles(1), client.WithName("pool")).workers[0]
	kind := worker.Peer{Role: t.Name()}
	for i, w := range []*worker.Worker{first.workers[0], second.workers[0], named} {
		address := transport.Address{HostPort: fmt.Sprint("127.0.0.1:", i+1)}
		publish(t, w, "a", address)
		wantFound(t, w, w.Self(), "a", address)
	}
	wantFound(t, first.workers[0], worker.Peer{Role: "pool"}, "a", transport.Address{HostPort: "127.0.0.1:3"})
	wantRefused(t, named, kind, worker.ErrNoPeer, "client.WithName")

	if err := second.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
	wantFound(t, named, kind, "a", transport.Address{HostPort: "127.0.0.1:1"})
	if err := first.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
	wantRefused(t, named, kind, worker.ErrPeerEnded, "it was stopped")
}

func TestFindFollowsARestartUntilThereIsNone(t *testing.T) {
	_, group := start(t, clustertest.Config{})
	pool := spawn(t, group, "", client.WithMaxRestarts(1))
	asker, peer := pool.workers[0], pool.workers[1].Self()
	publish(t, pool.workers[1], "a", addressOf(pool.workers[1]))
	wantFound(t, asker, peer, "a", addressOf(pool.workers[1]))

	pool.crash(t, 1)
	reborn := <-pool.born
	wantWait(t, asker, peer, "a", "has not published")
	publish(t, reborn, "a", addressOf(reborn))
	wantFound(t, asker, peer, "a", addressOf(reborn))

	never := finding(t, asker, peer, "b")
	pool.crash(t, 1)
	if _, err := never(); !errors.Is(err, transport.ErrPeerLost) {
		t.Errorf("a call that was waiting got %v", err)
	}
	wantRefused(t, asker, peer, worker.ErrPeerEnded, "it failed: panic: told to")
}

func TestFindFollowsAPeerOffAKilledNode(t *testing.T) {
	cluster, group := start(t, clustertest.Config{})
	pool, mortal := spawn(t, group, "pool", client.WithMaxRestarts(1)), spawn(t, group, "mortal", client.InBundles(1)).workers[0]
	asker, peer := pool.workers[0], pool.workers[1].Self()
	publish(t, pool.workers[1], "a", addressOf(pool.workers[1]))
	wantFound(t, asker, peer, "a", addressOf(pool.workers[1]))

	cluster.Kill("node-1")
	wantWait(t, asker, peer, "a", "its node node-1 is dead")
	wantRefused(t, asker, mortal.Self(), worker.ErrPeerEnded, "its node node-1 is dead")

	waiting := finding(t, asker, peer, "a")
	cluster.AddNodes(clustertest.Node{Name: "spare"})
	moved := <-pool.born
	publish(t, moved, "a", addressOf(moved))
	if got, err := waiting(); err != nil || got != addressOf(moved) || moved.Node() != "spare" {
		t.Errorf("found %v (%v), want %v on the spare node", got, err, moved)
	}
}

func TestKnownPeersAreFoundWithoutAHead(t *testing.T) {
	cluster, group := start(t, clustertest.Config{})
	pool := spawn(t, group, "", client.InBundles(0, 1, 1)).workers
	asker, known, unknown := pool[0], pool[1], pool[2]
	withdraw := publish(t, known, "a", addressOf(known))
	wantFound(t, asker, known.Self(), "a", addressOf(known))

	cluster.Partition("head-0") // First it is silent, and then it is gone.
	wantFound(t, asker, known.Self(), "a", addressOf(known))
	cluster.Kill("head-0")
	cluster.Heal()
	wantFound(t, asker, known.Self(), "a", addressOf(known))
	withdraw()
	wantWait(t, asker, known.Self(), "a", "no head says whether it has moved")
	publish(t, known, "a", transport.Address{HostPort: "127.0.0.1:2"})
	wantFound(t, asker, known.Self(), "a", transport.Address{HostPort: "127.0.0.1:2"})

	publish(t, unknown, "a", addressOf(unknown))
	wantWait(t, asker, unknown.Self(), "a", "no head says where it runs")
	cluster.Restart("head-0")
	wantFound(t, asker, unknown.Self(), "a", addressOf(unknown))
}

// meet is a command of the job below. A server's first child publishes and dies without a word, and its second lives on.
func meet(part string) error {
	ctx := context.Background()
	w, err := worker.Attach(ctx)
	if err != nil {
		return err
	}
	switch part {
	case "die":
		_, err = w.Publish(ctx, "dead", addressOf(w))
	case "serve":
		if _, err = w.Publish(ctx, "alive", addressOf(w)); err == nil {
			time.Sleep(time.Hour)
		}
	default:
		for _, peer := range []worker.Peer{{Role: "server", Rank: 1}, {Role: "server", Instance: 1}} {
			address, err := w.Find(ctx, peer, "alive")
			fmt.Println(address.Name, err)
		}
		brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		_, dead := w.Find(brief, worker.Peer{Role: "server", Rank: 1}, "dead")
		_, finished := w.Find(ctx, worker.Peer{Role: "setup"}, "alive")
		fmt.Println(errors.Is(dead, context.DeadlineExceeded), errors.Is(finished, worker.ErrPeerEnded))
	}
	return err
}

func TestDescendantsOfAJobsCommandsFindEachOther(t *testing.T) {
	cluster, _ := start(t, clustertest.Config{})
	submitted, err := cluster.Client().Submit(t.Context(), job.Spec{Roles: []job.Role{
		{Name: "setup", Command: []string{"true"}},
		{Name: "server", Workers: 4, InstanceSize: 2, Service: true, Command: []string{"sh", "-c", `MEET=die "$0" && MEET=serve "$0"`, os.Args[0]}},
		{Name: "asker", Command: []string{"sh", "-c", `MEET=ask "$0"`, os.Args[0]}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for line, err := range submitted.FollowLogs(t.Context()) {
		if err != nil {
			t.Fatal(err)
		} else if line.Role == "asker" {
			lines = append(lines, line.Text)
		}
	}
	want := []string{"server rank 1 on node node-0 <nil>", "server instance 1 rank 0 on node node-0 <nil>", "true true"}
	if err := submitted.Wait(t.Context()); err != nil || !slices.Equal(lines, want) {
		t.Errorf("got %q (%v)", lines, err)
	}
}
