package simulation

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/testkit/judge"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/placement"
)

// patience bounds each wait for a cluster that has no fault left.
const patience = time.Minute

// eventually fails the test with the last complaint of a condition that does not come true.
func (r *run) eventually(condition func(context.Context) error) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	var last error
	for {
		err := condition(ctx)
		if err == nil {
			return
		} else if last == nil || ctx.Err() == nil {
			last = err
		}
		if !timing.Pause(ctx, 200*time.Millisecond) {
			r.t.Fatalf("%v after the last fault: %v", patience, last)
		}
	}
}

// readEveryName ends each name's history with a read, so that the loss of what was acknowledged last shows too.
func (r *run) readEveryName() {
	c := r.cluster.Observer()
	r.eventually(func(ctx context.Context) error {
		_, _, err := r.history.Group(ctx, c, lasting)
		all := []error{err}
		for i := range groupNames {
			_, _, err := r.history.Group(ctx, c, groupName(i))
			all = append(all, err)
		}
		for i := range jobNames {
			_, _, err := r.history.Job(ctx, c, jobName(i))
			all = append(all, err)
		}
		return errors.Join(slices.DeleteFunc(all, func(err error) bool { return errors.Is(err, client.ErrNotFound) })...)
	})
}

// unwind lets the cluster settle and removes what has a place, over and over, so that all that can ever run has to.
func (r *run) unwind() {
	for {
		var live []client.GroupInfo
		r.eventually(func(ctx context.Context) (err error) {
			live, err = r.settled(ctx)
			return err
		})
		if r.cluster.Check(); len(live) == 0 {
			return
		}
		if placed := slices.DeleteFunc(slices.Clone(live), func(g client.GroupInfo) bool { return len(lacking(g)) == len(g.Bundles) }); len(placed) > 0 {
			live = placed
		}
		for _, g := range live {
			r.eventually(func(ctx context.Context) error { return end(ctx, r.cluster.Observer(), g) })
		}
	}
}

func end(ctx context.Context, c *client.Client, g client.GroupInfo) error {
	if g.Job == g.ID {
		j, err := c.Job(ctx, g.ID)
		if err != nil {
			return err
		}
		return j.Stop(ctx)
	}
	group, err := c.Group(ctx, g.ID)
	if err != nil {
		return err
	}
	return group.Release(ctx)
}

// settled returns the live groups, or what the cluster has yet to do.
func (r *run) settled(ctx context.Context) ([]client.GroupInfo, error) {
	c := r.cluster.Observer()
	v, err := judge.Look(ctx, c)
	if err != nil {
		return nil, err
	}
	for _, node := range v.Nodes {
		if node.State == client.NodeDraining { // A user's request may come late.
			return nil, errors.Join(fmt.Errorf("%s is draining", node.Name), c.Resume(ctx, node.Name))
		} else if node.State != client.NodeAlive {
			return nil, fmt.Errorf("%s is %s: %s", node.Name, node.State, node.Cause)
		}
	}
	demand, err := c.Demand(ctx)
	if err != nil {
		return nil, err
	}
	live := slices.DeleteFunc(v.Groups, func(g client.GroupInfo) bool { return g.State == client.GroupRemoved })
	if err := errors.Join(checkQueue(live, demand.Waiting, v.Nodes), checkWorkers(live, v.Jobs, r.truth.tenants())); err != nil {
		return nil, err
	}
	return live, r.checkActors(ctx, live)
}

func lacking(g client.GroupInfo) []client.BundleInfo {
	return slices.DeleteFunc(slices.Clone(g.Bundles), func(b client.BundleInfo) bool { return b.Node != "" })
}

// checkQueue wants each group CREATED or in the queue, and the first there that could ever run to lack room.
func checkQueue(live, queue []client.GroupInfo, nodes []client.NodeInfo) error {
	for _, g := range live {
		queued := slices.ContainsFunc(queue, func(other client.GroupInfo) bool { return other.ID == g.ID })
		switch {
		case !g.Detached && g.Job == "":
			return fmt.Errorf("a group has outlived its client: %+v", g)
		case (g.State != client.GroupCreated || g.Growing) && !queued,
			g.State == client.GroupRescheduling && g.Job == "" && len(lacking(g)) < len(g.Bundles), // It must give up the rest in time.
			slices.ContainsFunc(g.Bundles, func(b client.BundleInfo) bool { return b.Leaving != "" }):
			return fmt.Errorf("a group has not settled: %+v", g)
		}
	}
	for _, g := range queue {
		if fits(g, nodes) {
			return fmt.Errorf("a group waits though it has room: %+v", g)
		} else if !g.Infeasible {
			break
		}
	}
	return nil
}

// fits reports whether there is room for all the bundles that a group lacks, which are alike.
func fits(g client.GroupInfo, nodes []client.NodeInfo) bool {
	wanted, each := len(lacking(g)), g.Bundles[0].Resources[placement.GPU]
	total := 0
	for _, node := range nodes {
		shares := 0.0
		for _, gpu := range node.GPUs {
			shares += math.Floor(gpu.Available / min(each, 1))
		}
		room := int(shares / max(each, 1))
		there := slices.ContainsFunc(g.Bundles, func(b client.BundleInfo) bool { return b.Node == node.Name })
		switch {
		case g.Strategy == placement.StrictSpread && there, g.Strategy == placement.StrictPack && (room < wanted || !there && wanted < len(g.Bundles)):
		case g.Strategy == placement.StrictSpread:
			total += min(room, 1)
		default:
			total += room
		}
	}
	return total >= wanted
}

// checkWorkers compares what really runs with what the head says.
func checkWorkers(live []client.GroupInfo, jobs []client.JobInfo, tenants []tenant) error {
	for _, who := range tenants {
		if !slices.ContainsFunc(live, func(g client.GroupInfo) bool {
			return g.ID == who.Group && slices.ContainsFunc(g.Bundles, func(b client.BundleInfo) bool {
				return b.Node == who.Node && slices.Equal(b.GPUs, who.GPUs) && (who.Bundle == b.Index || who.Bundle < 0)
			})
		}) {
			return fmt.Errorf("a worker has outlived its bundle: %+v", who)
		}
	}
	for _, j := range jobs {
		if j.State == client.JobStopping || j.State == client.JobFailed {
			return fmt.Errorf("job %s is %s: %s", j.Name, j.State, j.Reason)
		}
		whole := slices.ContainsFunc(live, func(g client.GroupInfo) bool { return g.ID == j.ID && len(lacking(g)) == 0 })
		for _, w := range j.Workers {
			runs := slices.ContainsFunc(tenants, func(who tenant) bool {
				return who.Group == j.ID && who.Node == w.Node && slices.Equal(who.GPUs, w.GPUs)
			})
			if ready := w.State == client.WorkerReady; ready != runs || whole && !ready {
				return fmt.Errorf("job %s has the worker %+v, and it is %v that this runs", j.Name, w, runs)
			}
		}
	}
	return nil
}

// checkActors wants an answer from each actor that has a bundle, and from where the head says that is.
func (r *run) checkActors(ctx context.Context, live []client.GroupInfo) error {
	ctx, cancel := context.WithTimeout(ctx, patience/4)
	defer cancel()
	for _, s := range r.spawned() {
		i := slices.IndexFunc(live, func(g client.GroupInfo) bool { return g.ID == s.group && g.State == client.GroupCreated })
		if i < 0 {
			continue
		}
		for _, b := range live[i].Bundles {
			rank := slices.IndexFunc(s.actors, func(actor *client.Actor) bool { return actor.Bundle() == b.Index })
			if rank < 0 || b.Node == "" {
				continue
			}
			if who, err := client.Call[tenant](ctx, s.actors[rank], newVisit()); err != nil {
				return fmt.Errorf("in %v of group %s: %w", b, s.group, err)
			} else if who.Node != b.Node || !slices.Equal(who.GPUs, b.GPUs) {
				return fmt.Errorf("%v of group %s is answered by %+v", b, s.group, who)
			}
		}
	}
	return nil
}

// checkNothingIsLeft follows unwind, which has seen the last worker go and the capacity add up.
func (r *run) checkNothingIsLeft() {
	r.eventually(func(context.Context) error { return r.strayGoroutines() })
	// A node confirms a GPU only once no bundle of its own has it.
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	everything := placement.Request{Bundles: placement.Repeat(nodeCount, placement.Resources{placement.GPU: nodeGPUs, placement.CPU: 64})}
	if _, err := r.cluster.Observer().Reserve(ctx, everything); err != nil {
		r.t.Errorf("the empty cluster cannot be had whole: %v", err)
	}
}

// strayGoroutines reports one of this run that serves a group or worker. Those that outlast the cluster are for goleak.
func (r *run) strayGoroutines() error {
	var profile strings.Builder
	if err := pprof.Lookup("goroutine").WriteTo(&profile, 1); err != nil {
		return err
	}
	ours := 0
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if !strings.Contains(stack, fmt.Sprintf(`"run":%q`, r.t.Name())) {
			continue
		}
		ours++
		for _, frame := range []string{"muster/worker.", "bundleActor", "node/reaper.", "transport/store.", "Ledger).Watch", "client.(*view)"} {
			if strings.Contains(stack, frame) {
				return fmt.Errorf("a goroutine has outlived every group:\n%s", stack)
			}
		}
	}
	if ours == 0 {
		return errors.New("no goroutine has this run's label, so none was checked")
	}
	return nil
}
