package worker_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/rdma"
	"github.com/muster/muster/weights"
	"github.com/muster/muster/worker"
)

// TestMain does not call worker.Main, as one test needs.
func TestMain(m *testing.M) {
	var err error
	switch {
	case os.Getenv("MUSTER_ACTOR") != "":
		_, err = client.Dial(context.Background())
	case os.Getenv("INTRODUCE") != "":
		err = introduce()
	case os.Getenv("MEET") != "":
		err = meet(os.Getenv("MEET"))
	default:
		os.Setenv("GORACE", "atexit_sleep_ms=0")
		goleak.VerifyTestMain(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func introduce() error {
	w, err := worker.Attach(context.Background())
	if err != nil {
		return err
	}
	defer w.Close()
	endpoint, err := w.OpenEndpoint()
	if err == nil {
		fmt.Println(endpoint.Address().Name, "of", w.WorldSize(), "has", w.GPUs()[0].UUID)
	}
	return err
}

func start(t *testing.T, config clustertest.Config) (*clustertest.Cluster, *client.Group) {
	t.Parallel()
	config.Nodes = clustertest.Nodes(2, 2)
	cluster := clustertest.Start(t, config)
	group, err := cluster.Client().Reserve(t.Context(), placement.Request{Strategy: placement.StrictSpread, Bundles: placement.Repeat(2, placement.Resources{"CPU": 1})})
	if err != nil {
		t.Fatal(err)
	}
	return cluster, group
}

func wantSaid(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error that says %q", err, text)
	}
}

func TestGrandchildOfACommandAttachesOnlyWithItsTicket(t *testing.T) {
	cluster, _ := start(t, clustertest.Config{})
	submitted, err := cluster.Client().Submit(t.Context(), job.Spec{Roles: []job.Role{{
		Name: "trainer", Workers: 2, Resources: placement.Resources{"GPU": 1}, Env: map[string]string{"INTRODUCE": "1"},
		Command: []string{"sh", "-c", `"$0" && ! MUSTER_WORKER_TICKET=other "$0" 2>/dev/null`, os.Args[0]},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for line, err := range submitted.FollowLogs(t.Context()) {
		if lines = append(lines, line.Text); err != nil {
			t.Fatal(err)
		}
	}
	slices.Sort(lines)
	want := []string{"trainer rank 0 on node node-0 of 2 has SIMULATED-node-0-0", "trainer rank 1 on node node-0 of 2 has SIMULATED-node-0-1"}
	if err := submitted.Wait(t.Context()); err != nil || !slices.Equal(lines, want) {
		t.Errorf("got %q (%v)", lines, err)
	}
}

func TestEndpointHasTheBackendsThatWereNamed(t *testing.T) {
	_, group := start(t, clustertest.Config{})
	worker.Register("choosy", func(_ context.Context, w *worker.Worker) error {
		endpoint, err := w.OpenEndpoint(worker.WithBackends("tcp"))
		if err != nil {
			return err
		}
		_, err = w.OpenEndpoint(worker.WithBackends("rdma"), worker.WithRDMA(rdma.Options{ServiceLevel: 100}))
		return fmt.Errorf("it has %v, and then: %w", endpoint.Backends(), err)
	})
	_, err := group.Spawn(t.Context(), "choosy")
	wantSaid(t, err, "it has [tcp], and then: open endpoint")
	wantSaid(t, err, "100")
}

func TestActorKnowsItsDevicesAndNICs(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Start(t, clustertest.Config{Nodes: []clustertest.Node{{Name: "a", Machine: "pcie", Resources: placement.Resources{"NPU": 2}}}})
	told := make(chan string, 2)
	worker.Register("equipped", func(_ context.Context, w *worker.Worker) error {
		accelerator, indices := w.Devices()
		told <- fmt.Sprintf("%s %v, %d GPUs, %v", accelerator, indices, len(w.GPUs()), w.NICs())
		return nil
	})
	group, err := cluster.Client().Reserve(t.Context(), placement.Request{Bundles: []placement.Resources{{"GPU": 4}, {"NPU": 2}}})
	if err == nil {
		_, err = group.Spawn(t.Context(), "equipped")
	}
	if err != nil {
		t.Fatal(err)
	}
	got := []string{<-told, <-told}
	if slices.Sort(got); !slices.Equal(got, []string{"GPU [0 1 2 3], 4 GPUs, [mlx5_0]", "NPU [0 1], 0 GPUs, []"}) {
		t.Errorf("got %q", got)
	}
}

func TestAttachOutsideAWorker(t *testing.T) {
	if _, err := worker.Attach(t.Context()); !errors.Is(err, worker.ErrNotWorker) {
		t.Errorf("got %v", err)
	}
}

func TestProgramThatForgetsMainIsTold(t *testing.T) {
	_, group := start(t, clustertest.Config{Processes: true})
	_, err := group.Spawn(t.Context(), "any", client.InBundles(0))
	wantSaid(t, err, "call worker.Main")
}

func TestTwoHandlersForOneTypeFailTheActor(t *testing.T) {
	_, group := start(t, clustertest.Config{})
	worker.Register("twice", func(_ context.Context, w *worker.Worker) error {
		worker.Handle(w, func(context.Context, int) (int, error) { return 1, nil })
		worker.Handle(w, func(context.Context, *int) (int, error) { return 2, nil })
		return nil
	})
	_, err := group.Spawn(t.Context(), "twice")
	wantSaid(t, err, "two handlers for requests of type int")
}

func TestWhatAnActorOwnsIsClosedInReverseOrder(t *testing.T) {
	_, group := start(t, clustertest.Config{})
	closed := make(chan string, 3)
	worker.Register("owner", func(ctx context.Context, w *worker.Worker) error {
		note := func(name string) func() error {
			return func() error { closed <- fmt.Sprint(name, ": ", ctx.Err()); return nil }
		}
		return errors.Join(w.OnStop(note("first")), w.OnStop(note("second")))
	})
	owner, err := group.Spawn(t.Context(), "owner", client.InBundles(0))
	if err != nil || len(closed) > 0 {
		t.Fatalf("%d closed at the start (%v)", len(closed), err)
	}
	if err := owner.Stop(t.Context()); err != nil || len(closed) != 2 {
		t.Fatalf("%d closed after the stop (%v)", len(closed), err)
	}
	if got := <-closed + ", " + <-closed; got != "second: context canceled, first: context canceled" {
		t.Error(got)
	}
}

func TestWeightsFromADeadNodeFailWithItsName(t *testing.T) {
	cluster, group := start(t, clustertest.Config{})
	worker.Register("peer", func(_ context.Context, w *worker.Worker) error {
		endpoint, err := w.OpenEndpoint(worker.Encrypted())
		if err != nil {
			return err
		}
		receiver := weights.NewReceiver(endpoint)
		worker.Handle(w, func(ctx context.Context, offer weights.Offer) (weights.Result, error) {
			return receiver.Load(ctx, offer)
		})
		worker.Handle(w, func(ctx context.Context, version uint64) (weights.Offer, error) {
			publication, err := weights.Publish(ctx, endpoint, version, []weights.Tensor{{Name: "w", DType: transport.U8, Host: []byte{7}}})
			if err != nil {
				return weights.Offer{}, err
			}
			return publication.Offer(), nil
		})
		return nil
	})
	peers, err := group.Spawn(t.Context(), "peer")
	if err != nil {
		t.Fatal(err)
	}
	offer, err := client.Call[weights.Offer](t.Context(), peers[0], uint64(1))
	if err != nil {
		t.Fatal(err)
	}
	if moved, err := client.Call[weights.Result](t.Context(), peers[1], offer); err != nil || moved.Bytes != 1 {
		t.Fatalf("moved %v (%v)", moved, err)
	}
	cluster.Kill("node-0")
	_, err = client.Call[weights.Result](t.Context(), peers[1], offer)
	wantSaid(t, err, "peer rank 0 on node node-0")
}
