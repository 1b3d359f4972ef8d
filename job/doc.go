// Package job describes a job: roles of workers that are reserved together.
//
// Write a [Spec] in Go, or read one from a file with [ReadFile]:
//
//	name: grpo
//	working_dir: .
//	roles:
//	  trainer:
//	    workers: 8
//	    resources: {GPU: 1, CPU: 8}
//	    command: [python, train.py]
//	  rollout:
//	    colocate_with: trainer
//	    instance_size: 2
//	    command: [python, serve.py]
//	    ports: [http]
//
// A field of the file has the name of its field in Spec or [Role], in snake case,
// and messages use that name. Hand the Spec to the client to run it.
// [Spec.Layout] shows what it will reserve, and which bundle each rank gets.
package job
