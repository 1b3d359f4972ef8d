package job_test

import (
	"fmt"
	"log"

	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

func ExampleSpec_Layout() {
	layout, err := job.Spec{
		Name: "grpo",
		Roles: []job.Role{
			{Name: "trainer", Workers: 4, Resources: placement.Resources{"GPU": 1}, Command: []string{"python", "train.py"}},
			{Name: "rollout", ColocateWith: "trainer", InstanceSize: 2, Command: []string{"python", "serve.py"}},
			{Name: "router", After: []string{"rollout"}, Command: []string{"python", "route.py"}},
		},
	}.Layout()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(layout.Request.Bundles)
	for _, role := range layout.Roles {
		fmt.Println(role.Name, "runs in bundles", role.Bundles)
	}
	// Output:
	// [GPU 1 GPU 1 GPU 1 GPU 1 CPU 1]
	// trainer runs in bundles [0 1 2 3]
	// rollout runs in bundles [0 1 2 3]
	// router runs in bundles [4]
}

func ExamplePortVariable() {
	fmt.Println(job.PortVariable("http"), job.PortVariable("kv-link"))
	// Output: MUSTER_PORT_HTTP MUSTER_PORT_KV_LINK
}
