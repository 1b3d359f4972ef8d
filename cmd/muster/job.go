package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/cli"
)

func (a *app) jobCommand() *cobra.Command {
	command := &cobra.Command{Use: "job", Short: "Submit, follow, scale and stop jobs"}
	var follow bool
	logs := &cobra.Command{
		Use: "logs NAME", Short: "Print a job's output, each line behind its role and rank", Args: cli.Args("NAME"),
		RunE: a.onJob(func(ctx context.Context, job *client.Job) error { return a.printLogs(ctx, job, follow) }),
	}
	logs.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the job has ended")
	var timeout cli.Duration
	wait := a.withJSON(&cobra.Command{
		Use: "wait NAME", Short: "Wait until a job has ended; exit with 0 only if it succeeded", Args: cli.Args("NAME"),
		RunE: a.onJob(func(ctx context.Context, job *client.Job) error { return a.waitJob(ctx, job, time.Duration(timeout)) }),
	})
	wait.Flags().Var(&timeout, "timeout", "give up after this long, and leave the job as it is (default: never)")
	command.AddCommand(a.submitCommand(), a.scaleCommand(), logs, wait,
		a.withAllNamespaces(a.withJSON(&cobra.Command{Use: "list", Short: "List the jobs, oldest first", Args: cli.Args(), RunE: a.action(a.listJobs)})),
		a.withJSON(&cobra.Command{Use: "status NAME", Short: "Show a job and each of its workers", Args: cli.Args("NAME"), RunE: a.onJob(a.showJob)}),
		a.withJSON(&cobra.Command{Use: "endpoints NAME", Short: "List each ready worker's address and ports", Args: cli.Args("NAME"), RunE: a.onJob(a.showEndpoints)}),
		&cobra.Command{
			Use: "stop NAME", Short: "Stop a job, and wait until its workers are gone", Args: cli.Args("NAME"),
			RunE: a.onJob(func(ctx context.Context, job *client.Job) error { return job.Stop(ctx) }),
		},
	)
	return command
}

// onJob makes the RunE of a command whose argument is a job's name or id.
func (a *app) onJob(run func(context.Context, *client.Job) error) func(*cobra.Command, []string) error {
	return a.action(func(ctx context.Context, c *client.Client, args []string) error {
		job, err := c.Job(ctx, args[0])
		if err != nil {
			return err
		}
		return run(ctx, job)
	})
}

func (a *app) listJobs(ctx context.Context, c *client.Client, _ []string) error {
	jobs, err := c.Jobs(ctx, client.JobFilter{AllNamespaces: a.allNamespaces})
	if err != nil {
		return err
	}
	return a.print(jobs, func(t *table) {
		a.listRow(t, "NAMESPACE", "NAME", "ID", "STATE", "READY", "AGE", "REASON")
		for _, j := range jobs {
			a.listRow(t, j.Namespace, j.Name, j.ID, jobState(j), fmt.Sprintf("%d/%d", len(j.Endpoints()), len(j.Workers)), age(j.Submitted), reason(j.Reason, j.Infeasible))
		}
	})
}

func jobState(j client.JobInfo) string { return string(j.State) + when(j.Degraded, " (degraded)") }

func (a *app) showJob(ctx context.Context, job *client.Job) error {
	j, err := job.Info(ctx)
	if err != nil {
		return err
	}
	return a.print(j, func(t *table) {
		t.field("Name", j.Name)
		t.field("ID", j.ID)
		t.field("Namespace", when(j.Namespace != client.DefaultNamespace, j.Namespace))
		t.field("State", jobState(j))
		t.standing(j.Priority, j.Preemptible, j.Preempted)
		t.field("Reason", reason(j.Reason, j.Infeasible))
		t.field("Submitted", j.Submitted.Local().Format(time.DateTime))
		t.field("Ended", when(!j.Ended.IsZero(), j.Ended.Local().Format(time.DateTime)))
		t.gap()
		t.row("ROLE", "INSTANCE", "RANK", "STATE", "NODE", "GPUS", "RESTARTS", "NOTE")
		for _, w := range j.Workers {
			t.row(w.Role, w.Instance, w.Rank, w.State, w.Node, w.Accelerator+" "+devices(w.GPUs, w.Simulated), w.Restarts, workerNote(w))
		}
		if j.Failure != nil && j.Failure.Tail != "" {
			t.Flush()
			fmt.Fprintf(a.out(), "\nThe last lines of the worker that failed first:\n%s\n", j.Failure.Tail)
		}
	})
}

func (a *app) showEndpoints(ctx context.Context, job *client.Job) error {
	info, err := job.Info(ctx)
	if err != nil {
		return err
	}
	ready := info.Endpoints()
	return a.print(ready, func(t *table) {
		t.row("ROLE", "INSTANCE", "RANK", "NODE", "ADDRESS", "PORTS")
		for _, w := range ready {
			ports := map[string]string{}
			for name, port := range w.Ports {
				ports[name] = net.JoinHostPort(w.Address, strconv.Itoa(port))
			}
			t.row(w.Role, w.Instance, w.Rank, w.Node, w.Address, pairs(ports))
		}
	})
}

func (a *app) waitJob(ctx context.Context, job *client.Job, timeout time.Duration) error {
	waiting := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	outcome := job.Wait(waiting)
	if ctx.Err() != nil || errors.Is(outcome, client.ErrUnreachable) {
		return outcome
	}
	asking, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	info, err := job.Info(asking)
	if err != nil {
		return err
	}
	if a.json {
		if err := a.print(info, nil); err != nil {
			return err
		}
	}
	switch {
	case !errors.Is(outcome, context.DeadlineExceeded):
		return outcome
	case info.State == client.JobPending:
		return cli.Exit(cli.NotPlaced, fmt.Errorf("job %q is not placed after %v: %s", info.Name, timeout, info.Reason))
	default:
		return fmt.Errorf("job %q is still %s after %v: %w", info.Name, info.State, timeout, outcome)
	}
}
