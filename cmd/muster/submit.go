package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/job"
)

const submitHelp = `Submit a job, and print its name. The job outlives the command.

A job file:

  name: grpo
  working_dir: .                     # shipped to the nodes
  roles:
    trainer:
      workers: 8
      resources: {GPU: 1, CPU: 8}    # for each worker
      command: [python, train.py]`

func (a *app) submitCommand() *cobra.Command {
	var file string
	var wait cli.Duration
	command := a.withJSON(&cobra.Command{
		Use: "submit -f FILE", Short: "Submit a job file", Long: submitHelp, Args: cli.Args(),
		RunE: func(command *cobra.Command, _ []string) error {
			spec, err := a.readJob(file)
			if err != nil {
				return cli.Exit(cli.BadInput, err)
			} else if err := a.checkNamespace(spec.Namespace); err != nil {
				return err
			}
			return a.connect(command.Context(), func(c *client.Client) error {
				return a.submit(command.Context(), c, spec, time.Duration(wait), command.Flags().Changed("wait"))
			})
		},
	})
	command.Flags().StringVarP(&file, "file", "f", "", "job `FILE`, in YAML or JSON; - reads standard input")
	command.Flags().Var(&wait, "wait", "wait so long for a place, and exit with 3 if there is none; the job stays queued")
	return command
}

// readJob reads a job file. The paths in one on standard input start at the present folder.
func (a *app) readJob(file string) (job.Spec, error) {
	switch file {
	case "":
		return job.Spec{}, errors.New("-f needs the name of a job file")
	case "-":
		name, data, err := a.read("-f", file, yamlfile.MaxSize)
		if err != nil {
			return job.Spec{}, err
		}
		return job.Parse(name, data)
	default:
		return job.ReadFile(file)
	}
}

// submit queues a job that outlives the command. With mustPlace, it is an error that the job has no place after wait.
func (a *app) submit(ctx context.Context, c *client.Client, spec job.Spec, wait time.Duration, mustPlace bool) error {
	submitted, err := c.Submit(ctx, spec)
	if err != nil {
		return err
	}
	info, err := awaitJobPlace(ctx, c, submitted, wait)
	if err != nil {
		return fmt.Errorf("%w; job %q was submitted all the same", err, submitted.Name())
	}
	if err := a.print(info, func(t *table) { t.row(info.Name) }); err != nil || info.State != client.JobPending {
		return err
	}
	queued := fmt.Errorf("job %q is not placed: %s; it stays queued, until `muster job stop %s`", info.Name, info.Reason, ledger.Argument(info.Namespace, info.Name))
	if mustPlace {
		return cli.Exit(cli.NotPlaced, queued)
	}
	a.notice(queued.Error())
	return nil
}
