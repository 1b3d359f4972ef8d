package job_test

import (
	"errors"
	"regexp"
	"testing"

	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

// A file is refused with its line, or else has a layout.
func FuzzParse(f *testing.F) {
	for _, text := range []string{
		"name: grpo\nworking_dir: .\nexcludes: ['*.ckpt']\nroles:\n  trainer: &t {workers: 4, resources: {GPU: 1, memory: 2Gi}, command: [python, train.py], env: {A: b}}\n" +
			"  rollout: {colocate_with: trainer, instance_size: 2, min_instances: 1, binary: w, ports: [http], ready_path: /ok, after: [trainer], service: true}",
		"device_groups:\n  nproc_per_node: 2\n  policy: {device: GPU, ranks: 0-3, workers: [a, b]}\nroles: {a: {command: [x]}, b: {command: [y], max_restarts: 3}}",
		`{"strategy": "SPREAD", "priority": 2, "roles": {"a": {"command": ["x"], "label_selector": {"k": "!in(a,b)"}, "store_allow": ["10.0.0.0/8"]}}}`,
		"roles: {a: {command: [x], after: [b]}, b: {command: [x], after: [a]}}",
	} {
		f.Add([]byte(text))
	}
	located := regexp.MustCompile(`^f:[1-9]\d*: [^\n]+$`)
	f.Fuzz(func(t *testing.T, data []byte) {
		spec, err := job.Parse("f", data)
		if err != nil {
			if !errors.Is(err, placement.ErrInvalid) || !located.MatchString(err.Error()) {
				t.Fatalf("got %q", err)
			}
			return
		}
		if layout, err := spec.Layout(); err != nil || layout.Request.Validate() != nil {
			t.Fatalf("its layout: %v; its request: %v", err, layout.Request.Validate())
		}
	})
}
