package control

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/muster/muster/client"
	"github.com/muster/muster/job"
	"github.com/muster/muster/python/internal/bridge"
)

type onJob struct {
	Job bridge.Ref[*client.Job] `json:"job"`
}

func init() {
	bridge.Define("job.submit", submitJob)
	bridge.Define("job.find", findJob)
	bridge.Define("job.scale", scaleJob)
	bridge.Define("job.list", func(call *bridge.Call, args onClient) (any, error) {
		return args.Client.Value.Jobs(call.Ctx, client.JobFilter{})
	})
	bridge.Define("job.info", func(call *bridge.Call, args onJob) (any, error) { return args.Job.Value.Info(call.Ctx) })
	bridge.Define("job.wait", awaitJob)
	bridge.Define("job.stop", func(call *bridge.Call, args onJob) (any, error) { return nil, args.Job.Value.Stop(call.Ctx) })
	bridge.Define("job.watch", func(call *bridge.Call, args onJob) (any, error) {
		return bridge.Stream(call, func(ctx context.Context) iter.Seq2[client.JobInfo, error] { return args.Job.Value.Watch(ctx) }), nil
	})
}

func readJob(d document) (job.Spec, error) {
	if d.Dict != nil {
		return read(d, job.Parse)
	}
	spec, err := job.ReadFile(d.File) // Its paths start at the file's folder.
	return spec, bridge.OrElse(err, bridge.Invalid)
}

func submitJob(call *bridge.Call, args struct {
	Client   bridge.Ref[*client.Client] `json:"client"`
	Spec     document                   `json:"spec"`
	Attached bool                       `json:"attached"`
},
) (any, error) {
	spec, err := readJob(args.Spec)
	if err != nil {
		return nil, err
	}
	var options []client.JobOption
	if args.Attached {
		options = append(options, client.Attached())
	}
	j, err := args.Client.Value.Submit(call.Ctx, spec, options...)
	if err != nil {
		return nil, err
	}
	return found{call.Keep(j, unclaimed(j.Stop)), j.ID(), j.Name()}, nil
}

func findJob(call *bridge.Call, args named) (any, error) {
	j, err := args.Client.Value.Job(call.Ctx, args.Name)
	if err != nil {
		return nil, err
	}
	return found{call.Keep(j, nil), j.ID(), j.Name()}, nil
}

// awaitJob ends a failure with the worker's last lines, since a traceback shows only the message.
func awaitJob(call *bridge.Call, args onJob) (any, error) {
	err := args.Job.Value.Wait(call.Ctx)
	if failure, ok := errors.AsType[*client.Failure](err); ok && failure.Tail != "" {
		return nil, fmt.Errorf("%w; its last lines:\n%s", err, strings.TrimRight(failure.Tail, "\n"))
	}
	return nil, err
}

func scaleJob(call *bridge.Call, args struct {
	Job       bridge.Ref[*client.Job] `json:"job"`
	Instances map[string]int          `json:"instances"`
},
) (any, error) {
	return nil, args.Job.Value.Scale(call.Ctx, args.Instances)
}
