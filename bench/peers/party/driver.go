//go:build linux

package party

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/local"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/worker"
)

// These are the same in python/driver.py.
const (
	groupsInFlight = 100
	callsInFlight  = 1000
	gangSize       = 8
)

var oneGPU = placement.Resources{"GPU": 1, "CPU": 1}

// NewCounter is the constructor of the only kind of actor, "counter". It answers a number with the next.
func NewCounter(_ context.Context, w *worker.Worker) error {
	worker.Handle(w, func(_ context.Context, n int) (int, error) { return n + 1, nil })
	return nil
}

// An Order is what a driver is told. Each method reads the fields that it needs.
type Order struct {
	// Bin holds the programs.
	Bin   string
	Nodes int
	// Seconds is for how long work is repeated, or else how long the cluster rests before it.
	Seconds float64
	Signal  syscall.Signal
}

func (o Order) duration() time.Duration { return time.Duration(o.Seconds * float64(time.Second)) }

// A Timing is the seconds that one operation took, and those of each if they were timed apart.
type Timing struct {
	Seconds   float64
	Latencies []float64
}

// repeat runs batches of some operations for a while, and at least once.
func repeat(o Order, operations int, batch func() error) (t Timing, err error) {
	for start, done := time.Now(), operations; ; done += operations {
		began := time.Now()
		if err := batch(); err != nil {
			return t, err
		}
		if operations == 1 {
			t.Latencies = append(t.Latencies, time.Since(began).Seconds())
		}
		if elapsed := time.Since(start); elapsed >= o.duration() {
			t.Seconds = elapsed.Seconds() / float64(done)
			return t, nil
		}
	}
}

// A Driver owns a local cluster, which ends with its process.
type Driver struct {
	cluster *local.Cluster
	client  *client.Client
	actor   *client.Actor
}

// Access is how another program reaches the cluster.
type Access struct{ Address, Token string }

// Start starts a head and nodes, which have simulated GPUs.
func (d *Driver) Start(o Order, access *Access) (err error) {
	node := local.Node{CPUs: new(32.0), SimulatedGPUs: new(8), Resources: placement.Resources{"custom": 100}}
	if d.cluster, err = local.Start(context.Background(), o.Bin, slices.Repeat([]local.Node{node}, o.Nodes)); err != nil {
		return err
	}
	*access = Access{d.cluster.Address, d.cluster.Token}
	d.client, err = client.Dial(context.Background(), client.WithAddress(access.Address), client.WithToken(access.Token))
	return err
}

// gang returns new actors, once each has answered.
func (d *Driver) gang(ctx context.Context, size int) (*client.Group, client.Actors, error) {
	group, err := d.client.Reserve(ctx, placement.Request{Bundles: placement.Repeat(size, oneGPU)})
	if err != nil {
		return nil, nil, err
	}
	actors, err := group.Spawn(ctx, "counter")
	if err != nil {
		return nil, nil, err
	}
	answers, err := client.CallAll[int](ctx, actors, 1)
	if err == nil && !slices.Equal(answers, slices.Repeat([]int{2}, size)) {
		err = fmt.Errorf("the actors answered %v", answers)
	}
	return group, actors, err
}

// ColdStart takes the place of Start.
func (d *Driver) ColdStart(o Order, t *Timing) error {
	start := time.Now()
	if err := d.Start(o, new(Access)); err != nil {
		return err
	}
	_, _, err := d.gang(context.Background(), 1)
	t.Seconds = time.Since(start).Seconds()
	return err
}

// GangStart is timed from the request for the bundles.
func (d *Driver) GangStart(_ Order, t *Timing) error {
	start := time.Now()
	group, _, err := d.gang(context.Background(), gangSize)
	if err != nil {
		return err
	}
	t.Seconds = time.Since(start).Seconds()
	return group.Release(context.Background())
}

// ReserveLatency gives the median time to reserve a bundle on each node.
func (d *Driver) ReserveLatency(o Order, t *Timing) error {
	request := placement.Request{Strategy: placement.StrictSpread, Bundles: placement.Repeat(o.Nodes, oneGPU)}
	var latencies []float64
	_, err := repeat(o, 1, func() error {
		start := time.Now()
		group, err := d.client.Reserve(context.Background(), request)
		if err != nil {
			return err
		}
		latencies = append(latencies, time.Since(start).Seconds())
		defer time.Sleep(10 * time.Millisecond) // Keeps the release out of the next one's time.
		return group.Release(context.Background())
	})
	if err == nil {
		slices.Sort(latencies)
		*t = Timing{latencies[len(latencies)/2], latencies}
	}
	return err
}

// ReserveRate reserves groups in waves, and releases each wave once all of it is CREATED.
func (d *Driver) ReserveRate(o Order, t *Timing) (err error) {
	request := placement.Request{Bundles: []placement.Resources{{"custom": 0.001}}}
	groups := make([]*client.Group, groupsInFlight)
	*t, err = repeat(o, len(groups), func() error {
		var wave errgroup.Group
		for i := range groups {
			wave.Go(func() (err error) {
				groups[i], err = d.client.Reserve(context.Background(), request)
				return err
			})
		}
		if err := wave.Wait(); err != nil {
			return err
		}
		for _, group := range groups {
			wave.Go(func() error { return group.Release(context.Background()) })
		}
		return wave.Wait()
	})
	if err != nil {
		return err
	}
	left, err := d.client.Groups(context.Background(), client.GroupFilter{})
	if len(left) > 0 {
		return fmt.Errorf("%d groups were not removed", len(left))
	}
	return err
}

// CallSync makes one call at a time.
func (d *Driver) CallSync(o Order, t *Timing) error { return d.call(o, 1, t) }

// CallPipelined starts many calls, and then takes their results.
func (d *Driver) CallPipelined(o Order, t *Timing) error { return d.call(o, callsInFlight, t) }

func (d *Driver) call(o Order, inFlight int, t *Timing) (err error) {
	ctx := context.Background()
	if d.actor == nil {
		_, actors, err := d.gang(ctx, 1)
		if err != nil {
			return err
		}
		d.actor = actors[0]
	}
	calls := make([]*client.Pending[int], inFlight)
	*t, err = repeat(o, inFlight, func() error {
		for n := range calls {
			calls[n] = client.Start[int](ctx, d.actor, n)
		}
		for n, call := range calls {
			if answer, err := call.Wait(ctx); err != nil || answer != n+1 {
				return errors.Join(fmt.Errorf("call %d was answered with %d", n, answer), err)
			}
		}
		return nil
	})
	return err
}

// LoseNode signals every process of the node under an actor, and times until its group is CREATED on another.
func (d *Driver) LoseNode(o Order, t *Timing) error {
	group, _, err := d.gang(context.Background(), 1)
	if err != nil {
		return err
	}
	time.Sleep(o.duration())
	victim := group.Bundles()[0].Node
	pids := Tree(d.cluster.PIDs[victim])
	start := time.Now()
	for _, pid := range pids {
		_ = syscall.Kill(pid, o.Signal) // It may have ended with its parent.
	}
	for info, err := range group.Watch(context.Background()) {
		if t.Seconds = time.Since(start).Seconds(); err != nil || info.State == client.GroupCreated && info.Bundles[0].Node != victim {
			return err
		}
	}
	return errors.New("the group was removed")
}

// Idle is the PSS of a head and of a node, in bytes.
type Idle struct{ Head, Node int64 }

// IdleMemory takes the place of Start. The cluster has run actors, and then rested.
func (d *Driver) IdleMemory(o Order, idle *Idle) error {
	if err := d.Start(o, new(Access)); err != nil {
		return err
	}
	if err := d.GangStart(o, new(Timing)); err != nil {
		return err
	}
	time.Sleep(o.duration())
	for _, pid := range Tree(os.Getpid()) {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)) // A worker may have ended.
		if sum := map[string]*int64{"head\n": &idle.Head, "node\n": &idle.Node}[string(name)]; sum != nil {
			size, err := memoryOf(fmt.Sprintf("/proc/%d/smaps_rollup", pid), "Pss")
			if *sum += size; err != nil {
				return err
			}
		}
	}
	return nil
}
