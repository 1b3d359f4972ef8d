package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/spec/placefile"
	"github.com/muster/muster/internal/spec/planfile"
	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/placement"
)

const requestHelp = `
A request file:

  name: trainer
  strategy: STRICT_SPREAD    # or PACK, SPREAD, STRICT_PACK
  bundles: [{GPU: 8, CPU: 16}, {GPU: 8, CPU: 16, memory: 64Gi}]

Or ms-swift's block, among any other training options:

  device_groups:
    nproc_per_node: 4
    train: {device: GPU, ranks: 0-7, workers: [trainer, rollout]}
    sample: {device: CPU, ranks: 2, workers: [sampler]}`

func (a *app) planCommand() *cobra.Command {
	var file, nodes string
	command := a.withJSON(&cobra.Command{
		Use: "plan -f FILE", Short: "Show where a group or job would be placed, and reserve nothing", Args: cli.Args(),
		Long: "Show where a group would be placed now, and reserve nothing. If it would wait, the exit code is 3.\nFILE is a request file or a job file.\n" + requestHelp,
		RunE: func(command *cobra.Command, _ []string) error {
			request, err := a.readWith(planfile.Parse, file)
			if err != nil {
				return err
			}
			var plan client.GroupInfo
			if command.Flags().Changed("nodes") {
				plan, err = a.planOn(command.Context(), nodes, request)
			} else {
				plan, err = a.planLive(command.Context(), request)
			}
			if err != nil {
				return err
			}
			if err := a.printGroup(plan); err != nil || plan.State == client.GroupCreated {
				return err
			}
			return cli.Exit(cli.NotPlaced, fmt.Errorf("the group would not be placed: %s", plan.Reason))
		},
	})
	command.Flags().StringVarP(&file, "file", "f", "", "request or job `FILE`, in YAML or JSON; - reads standard input")
	command.Flags().StringVar(&nodes, "nodes", "", "plan for the nodes in `FILE`, as 'muster nodes --json' prints them, with no cluster")
	return command
}

func (a *app) planLive(ctx context.Context, request placement.Request) (plan client.GroupInfo, err error) {
	err = a.connect(ctx, func(c *client.Client) error {
		plan, err = c.Plan(ctx, request)
		return err
	})
	return plan, err
}

func (a *app) planOn(ctx context.Context, file string, request placement.Request) (client.GroupInfo, error) {
	name, data, err := a.read("--nodes", file, placefile.MaxNodesSize)
	if err != nil {
		return client.GroupInfo{}, err
	}
	nodes, err := placement.ParseNodes(name, data)
	if err != nil {
		return client.GroupInfo{}, err
	}
	return client.PlanOn(ctx, nodes, request)
}

func (a *app) readRequest(file string) (placement.Request, error) {
	return a.readWith(placement.ParseRequest, file)
}

func (a *app) readWith(parse func(name string, data []byte) (placement.Request, error), file string) (placement.Request, error) {
	name, data, err := a.read("-f", file, yamlfile.MaxSize)
	if err != nil {
		return placement.Request{}, err
	}
	request, err := parse(name, data)
	if err != nil {
		return request, err
	}
	request.Namespace = cmp.Or(request.Namespace, a.namespace)
	return request, a.checkNamespace(request.Namespace)
}

// read returns what messages call a file, and its contents: at most a byte over its parser's limit, which that then refuses.
func (a *app) read(flag, path string, limit int64) (name string, data []byte, err error) {
	name, source := "standard input", a.root.InOrStdin()
	if path == "" {
		return "", nil, cli.BadInputf("%s needs the name of a file", flag)
	} else if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", nil, cli.Exit(cli.BadInput, err)
		}
		defer file.Close()
		name, source = path, file
	}
	data, err = io.ReadAll(io.LimitReader(source, limit+1))
	return name, data, cli.Exit(cli.BadInput, err)
}
