package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/muster/muster/client"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

func ExampleClient_Submit() {
	ctx := context.Background()
	c, err := client.Dial(ctx)
	if err != nil {
		log.Panic(err)
	}
	defer c.Close()
	training, err := c.Submit(ctx, job.Spec{
		WorkingDir: ".",
		Roles:      []job.Role{{Name: "trainer", Workers: 16, Resources: placement.Resources{"GPU": 1}, Command: []string{"python", "train.py"}}},
	})
	if err != nil {
		log.Panic(err)
	}
	if failure, failed := errors.AsType[*client.Failure](training.Wait(ctx)); failed {
		fmt.Println("rank", failure.Rank, "failed first:", failure.Tail)
	}
}

func ExamplePlanOn() {
	nodes := []placement.Node{{Name: "a", Resources: placement.Resources{"GPU": 8}}}
	plan, err := client.PlanOn(context.Background(), nodes, placement.Request{Bundles: placement.Repeat(2, placement.Resources{"GPU": 2})})
	fmt.Println(plan.Bundles, err)
	// Output: [bundle 0: node a, GPUs 0,1 bundle 1: node a, GPUs 2,3] <nil>
}
