package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

const runHelp = `Run a command as a gang of workers, and stream their lines, each behind its rank.

Each worker gets CUDA_VISIBLE_DEVICES and torchrun's variables: RANK, WORLD_SIZE, LOCAL_RANK
and the rest, with a store that already listens at MASTER_ADDR and MASTER_PORT.
When one fails, the others are stopped, and the exit code is that worker's. The job
ends with this command, unless it is detached. Amounts are for each worker.`

// runRole is the name of the one role of such a job.
const runRole = "worker"

type runFlags struct {
	spec                     job.Spec
	role                     job.Role
	gpus, cpus               float64
	memory, strategy         string
	resources, env, selector []string
	wait                     cli.Duration
	detach                   bool
}

func (a *app) runCommand() *cobra.Command {
	var f runFlags
	command := &cobra.Command{
		Use: "run [flags] -- COMMAND [ARG]...", Short: "Run a command on many workers", Long: runHelp,
		Example: "  muster run --workers 16 --gpus 1 -- python train.py",
		RunE: func(command *cobra.Command, args []string) error {
			ctx, given := command.Context(), command.Flags().Changed
			spec, err := f.job(args, given)
			if err != nil {
				return err
			} else if a.json && !f.detach {
				return cli.BadInputf("--json goes with --detach")
			}
			return a.connect(ctx, func(c *client.Client) error {
				if f.detach {
					return a.submit(ctx, c, spec, time.Duration(f.wait), given("wait"))
				}
				return a.run(ctx, c, spec, time.Duration(f.wait), given("wait"))
			})
		},
	}
	set := command.Flags()
	set.SortFlags = false
	set.SetInterspersed(false)
	set.IntVar(&f.role.Workers, "workers", 1, "`N` workers")
	set.Float64Var(&f.gpus, "gpus", 0, "`N` GPUs, or a fraction of one")
	set.Float64Var(&f.cpus, "cpus", 0, "`N` CPUs (default: 1, or 0 with --gpus)")
	set.StringVar(&f.memory, "memory", "", "`SIZE` of memory, such as 16Gi")
	set.StringArrayVar(&f.resources, "resource", nil, "custom resource, as `NAME=AMOUNT`; may be repeated")
	set.StringVar(&f.strategy, "strategy", "PACK", "`STRATEGY`: PACK, SPREAD, STRICT_PACK or STRICT_SPREAD")
	set.StringArrayVar(&f.selector, "selector", nil, "label that the nodes must have, as `KEY=VALUE`; the value may be !v, in(a,b) or !in(a,b); may be repeated")
	set.IntVar(&f.spec.Priority, "priority", 0, "`N` orders the queue, the highest first")
	set.BoolVar(&f.spec.Preemptible, "preemptible", false, "let a higher priority take the job's place; it then queues again")
	set.IntVar(&f.role.MaxRestarts, "max-restarts", 0, "start the gang again up to `N` times after a failure")
	set.Var(&f.wait, "wait", "exit with 3 if there is no place after this long (default: wait for ever)")
	set.BoolVar(&f.detach, "detach", false, "print the job's name, and leave it running")
	set.StringVar(&f.spec.Name, "name", "", "`NAME` of the job (default: its id)")
	set.StringVar(&f.spec.WorkingDir, "working-dir", "", "ship `DIR`, and start in it (default: the present folder, on nodes that have that path)")
	set.StringArrayVar(&f.env, "env", nil, "variable for the workers, as `NAME=VALUE`; may be repeated")
	set.StringVar((*string)(&f.role.VisibleDevices), "visible-devices", "instance", "`GPUS` that a worker sees: instance (the gang's on its node), own or unchanged")
	set.StringVar((*string)(&f.role.Store), "store", "",
		"`WHO` hosts the rendezvous store: node (rank 0's), rank0 (for tcp:// side groups on torch 2.10) or none (default: node, or none if --env sets MASTER_ADDR or MASTER_PORT)")
	set.StringSliceVar(&f.role.StoreAllow, "store-allow", nil, "`IP[/BITS]` that the store accepts beside the job's nodes; may be repeated")
	set.BoolVar(&a.json, "json", false, "with --detach, print JSON")
	return command
}

func (f *runFlags) job(command []string, given func(flag string) bool) (spec job.Spec, err error) {
	spec, role := f.spec, f.role
	if role.Name, role.Command = runRole, command; len(command) == 0 {
		return spec, cli.BadInputf("give the command to run after --, as in `muster run --workers 2 -- python train.py`")
	} else if role.Workers < 1 {
		return spec, cli.BadInputf("--workers is %d; give at least 1", role.Workers)
	} else if role.MaxRestarts < 0 {
		return spec, cli.BadInputf("--max-restarts is %d; it cannot be negative", role.MaxRestarts)
	}
	if spec.Strategy, err = placement.ParseStrategy(f.strategy); err != nil {
		return spec, cli.BadInputf("--strategy: %w", err)
	}
	if role.Env, err = cli.Pairs("env", f.env); err != nil {
		return spec, err
	}
	if role.LabelSelector, err = cli.Pairs("selector", f.selector); err != nil {
		return spec, err
	}
	if role.Resources, err = cli.Resources(f.memory, f.resources, "gpus"); err != nil {
		return spec, err
	}
	if f.gpus != 0 {
		role.Resources[placement.GPU] = f.gpus
	} else if !given("cpus") {
		role.Resources[placement.CPU] = 1
	}
	if given("cpus") {
		role.Resources[placement.CPU] = f.cpus
	}
	if err := role.Resources.Validate(); err != nil {
		return spec, cli.BadInputf("each worker's --gpus, --cpus, --memory and --resource: %w", err)
	}
	spec.Roles = []job.Role{role}
	return spec, spec.Validate()
}

// run sees a job through. With mustPlace, it withdraws one that has no place after wait.
func (a *app) run(ctx context.Context, c *client.Client, spec job.Spec, wait time.Duration, mustPlace bool) error {
	running, err := c.Submit(ctx, spec, client.Attached())
	if err != nil {
		return err
	}
	if mustPlace {
		info, err := awaitJobPlace(ctx, c, running, wait)
		if err != nil {
			return err
		} else if info.State == client.JobPending {
			return cli.Exit(cli.NotPlaced, fmt.Errorf("the job is not placed after %v, and is withdrawn: %s", wait, info.Reason))
		}
	}

	// The workers' last lines are still wanted after an interrupt.
	following, stopFollowing := context.WithCancel(context.WithoutCancel(ctx))
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stopFollowing()
	tasks.Go(func() { a.reportRestarts(following, running) })
	tasks.Go(func() {
		select {
		case <-ctx.Done():
			a.notice("stopping the job; interrupt again to leave at once")
			_ = running.Stop(following) // The log's end says that it has stopped.
		case <-following.Done():
		}
	})
	byRank := func(line client.Line) string {
		return cmp.Or(when(line.Role == runRole && line.Instance == 0, strconv.Itoa(line.Rank)), line.Label)
	}
	err = copyLines(running.FollowLogs(following), &lineWriter{write: a.writeOut, relabel: byRank}, &lineWriter{write: a.writeErr, relabel: byRank})
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	err = running.Wait(ctx)
	if failure, ok := errors.AsType[*client.Failure](err); ok {
		if failure.Tail != "" { // In the stream they lie among those of the ranks that it brought down.
			err = fmt.Errorf("%w; its last lines:\n%s", err, failure.Tail)
		}
		return cli.Exit(cmp.Or(failure.ExitCode, cli.Failed), err)
	}
	return err
}

// reportRestarts says why each attempt after the first was needed, and shows which workers have yet to start.
func (a *app) reportRestarts(ctx context.Context, running *client.Job) {
	reported, starting := uint64(1), startup{display: a.display()}
	defer starting.show(nil)
	for info, err := range running.Watch(ctx) {
		if err != nil {
			return // The reader of the log has the same error to report.
		}
		starting.show(info.Workers)
		for _, w := range info.Workers {
			if w.Generation > reported && w.LastFailure != nil {
				reported = w.Generation
				a.notice(fmt.Sprintf("%v; starting attempt %d", w.LastFailure, w.Generation))
			} else if attempt := comingAttempt(w); attempt > reported && w.LastEviction != "" {
				reported = attempt
				a.notice(fmt.Sprintf("the workers were stopped (%s); attempt %d starts when they have a place", w.LastEviction, attempt))
			}
		}
	}
}

// comingAttempt returns the attempt that a worker is in or waits for. The wait after an eviction may be long.
func comingAttempt(w client.WorkerInfo) uint64 {
	if w.State == client.WorkerWaiting {
		return w.Generation + 1
	}
	return w.Generation
}
