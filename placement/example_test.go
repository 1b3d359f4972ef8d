package placement_test

import (
	"context"
	"fmt"
	"log"

	"github.com/muster/muster/placement"
)

func ExampleLedger() {
	ledger := placement.NewLedger()
	for _, name := range []string{"a", "b"} {
		if err := ledger.AddNode(placement.Node{Name: name, Resources: placement.Resources{"GPU": 4}}); err != nil {
			log.Fatal(err)
		}
	}

	req := placement.Request{Bundles: placement.Repeat(3, placement.Resources{"GPU": 2})}
	slots, wait, err := ledger.Plan(context.Background(), req)
	if err != nil || wait != nil {
		log.Fatal(err, wait)
	}
	if err := ledger.Reserve("group-1", `job "train"`, req, slots); err != nil {
		log.Fatal(err)
	}
	fmt.Println(slots)

	_, wait, _ = ledger.Plan(context.Background(), placement.Request{Bundles: []placement.Resources{{"GPU": 4}}})
	fmt.Println(wait.Reason)
	// Output:
	// [{a [0 1] []} {a [2 3] []} {b [0 1] []}]
	// bundle 0 needs 4 GPUs; the most free on one node is 2 (b; job "train" holds 2)
}

func ExampleParseRequest() {
	req, _ := placement.ParseRequest("req.yaml", []byte("strategy: strict-pack\nbundles: [{gpu: 2, cpu: 8, memory: 16Gi}]"))
	fmt.Println(req.Strategy, req.Bundles)

	_, err := placement.ParseRequest("req.yaml", []byte("bundles:\n  - GPU: 1\n  - GPU: 1.5"))
	fmt.Println(err)
	// Output:
	// STRICT_PACK [GPU 2, CPU 8, memory 16 GiB]
	// req.yaml:3: bundle 1: GPU is 1.5; above one GPU, ask for whole GPUs (1 or 2)
}

func ExampleQueue() {
	ledger, queue := placement.NewLedger(), placement.NewQueue()
	if err := ledger.AddNode(placement.Node{Name: "a", Resources: placement.Resources{"GPU": 4}}); err != nil {
		log.Fatal(err)
	}
	requests := map[string]placement.Request{}
	for age, gpus := range []float64{1, 4, 1} {
		id := fmt.Sprint("job-", age)
		requests[id] = placement.Request{Bundles: []placement.Resources{{"GPU": gpus}}}
		queue.Add(placement.Entry{ID: id, Holder: id, Request: requests[id], Age: uint64(age)})
	}
	for step, more := queue.Next(ledger); more; step, more = queue.Next(ledger) {
		if step.Wait != nil {
			fmt.Println(step.ID, "waits:", step.Wait.Reason)
		} else if step.Slots != nil {
			fmt.Println(step.ID, "is placed:", ledger.Reserve(step.ID, step.ID, requests[step.ID], step.Slots) == nil)
		}
	}
	// Output:
	// job-0 is placed: true
	// job-1 waits: bundle 0 needs 4 GPUs; the most free on one node is 3 (a; job-0 holds 1); it is first in the queue, and has earmarked a
	// job-2 waits: it would fit, but job-1 is ahead in the queue, and has earmarked a
}
