package job_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

// writeJob writes a job file into a new folder, beside a file named worker.
func writeJob(t *testing.T, text string) (path string) {
	t.Helper()
	folder := t.TempDir()
	for name, contents := range map[string]string{"job.yaml": text, "worker": "#!/bin/sh\n"} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(contents), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(folder, "job.yaml")
}

func wantInvalid(t *testing.T, err error, prefix string) {
	t.Helper()
	if !errors.Is(err, placement.ErrInvalid) || !strings.HasPrefix(err.Error(), prefix) {
		t.Errorf("\n got: %v\nwant: %s", err, prefix)
	}
}

func TestReadFileReadsEveryField(t *testing.T) {
	path := writeJob(t, `
name: grpo
working_dir: .
excludes: ["*.ckpt", data/]
strategy: strict-spread
roles:
  trainer: &base
    workers: "8"
    resources: {gpu: 1, CPU: 8, memory: 2Gi}
    command: [python, train.py, 1.10, true, 007, null, ""]
    env: {WANDB_MODE: offline, SEED: 007, DEBUG: no, EMPTY: ""}
  rollout:
    colocate_with: trainer
    instance_size: 2
    binary: worker
    args: [--port, 1e3]
    ports: [http, kv-link]
    ready_path: /health?deep=1
    after: trainer
    service: yes
    min_instances: 2
    max_restarts: 3
    visible_devices: Own
    store: Node
    store_allow: [10.1.0.0/16]
  critic:
    <<: *base
    workers: 2
    env:
`)
	trainer := job.Role{
		Name: "trainer", Workers: 8, Resources: placement.Resources{"GPU": 1, "CPU": 8, "memory": 2 << 30},
		Command: []string{"python", "train.py", "1.10", "true", "007", "null", ""},
		Env:     map[string]string{"WANDB_MODE": "offline", "SEED": "007", "DEBUG": "no", "EMPTY": ""},
	}
	want := job.Spec{
		Name: "grpo", WorkingDir: filepath.Dir(path), Excludes: []string{"*.ckpt", "data/"}, Strategy: placement.StrictSpread,
		Roles: []job.Role{trainer, {
			Name: "rollout", ColocateWith: "trainer", InstanceSize: 2,
			Binary: filepath.Join(filepath.Dir(path), "worker"), Args: []string{"--port", "1e3"},
			Ports: []string{"http", "kv-link"}, ReadyPath: "/health?deep=1", After: []string{"trainer"},
			Service: true, MinInstances: 2, MaxRestarts: 3, VisibleDevices: job.OwnDevices, Store: job.NodeStore, StoreAllow: []string{"10.1.0.0/16"},
		}, {
			Name: "critic", Workers: 2, Resources: trainer.Resources, Command: trainer.Command,
		}},
	}
	if got, err := job.ReadFile(path); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v\n got: %+v\nwant: %+v", err, got, want)
	}
}

func TestReadFileRefusesWithTheLine(t *testing.T) {
	const (
		bare = "roles:\n  a:\n    "                                                // The next text is on line 3.
		role = bare + "command: [x]\n    "                                         // Line 4.
		pair = role + "workers: 4\n  b:\n    command: [x]\n    "                   // Line 7.
		loop = "roles:\n  b: {command: [x], after: [a]}\n  a:\n    command: [x]\n" // Line 5.
	)
	for text, want := range map[string]string{
		"name: x":                                         "1: the job has no roles",
		"roles: [a]":                                      "1: roles is a list; it must be a mapping",
		"roles:\n  a:":                                    `2: role "a" is empty; it must be a mapping`,
		"roles:\n  my role: {command: [x]}":               `2: role: the name "my role" has white space`,
		role + "\nname: my job":                           `5: the name "my job" has white space`,
		role + "\nworking_dir: gone":                      "5: working_dir: there is no folder",
		role + "\nworking_dir: worker":                    `5: working_dir: "`,
		role + "\n  a: {}":                                `5: "a" is given twice, first on line 2`,
		role + "wrokers: 2":                               `4: unknown field "wrokers"; did you mean "workers"?`,
		role + "workers: 0":                               "4: workers is 0; it must be at least 1",
		role + "workers: 1.5":                             `4: workers is "1.5"; it must be a whole number`,
		role + "workers: 1e30":                            `4: workers is "1e30"; it must be a smaller number`,
		role + "workers: 2000000000":                      `4: role "a": workers is 2000000000, which takes the job past the limit of 65,536`,
		role + "instance_size: -1":                        "4: instance_size is -1; it must be at least 1",
		role + "min_instances: 0":                         "4: min_instances is 0; it must be at least 1",
		role + "max_restarts: -1":                         `4: role "a": max_restarts is -1; it cannot be negative`,
		role + "resources: {}":                            "4: resources is empty",
		role + "resources: {GPU: 0}":                      `4: role "a": resources: it asks for nothing`,
		role + "resources:\n      gpu: 1.5":               `5: role "a": resources: GPU is 1.5`,
		role + "service: maybe":                           `4: service is "maybe"; it must be true or false`,
		role + "store: agent":                             `4: role "a": store is "agent"; the choices are node, rank0, none`,
		role + "store_allow: [gpu-1]":                     `4: role "a": store_allow has "gpu-1"; give an IP address`,
		role + "store: node\n    env: {MASTER_PORT: '1'}": `5: role "a": env: "MASTER_PORT" is set by Muster for the rendezvous store`,
		role + "visible_devices: all":                     `4: role "a": visible_devices is "all"; the choices are instance, own, unchanged`,
		role + "binary: worker":                           `4: role "a": it has both a command and a binary`,
		role + "args: [y]":                                `4: role "a": args goes with binary`,
		role + "env: [A=1]":                               "4: env is a list; it must be a mapping",
		role + "env: {A: }":                               `4: A is empty; it must be text (write "" for none)`,
		role + "env: {1A: x}":                             `4: role "a": env: "1A" is not a variable's name`,
		role + "env:\n      RANK: 0":                      `5: role "a": env: "RANK" is set by Muster`,
		role + "env: {MUSTER_TOKEN: x}":                   `4: role "a": env: "MUSTER_TOKEN" starts with MUSTER_`,
		role + "env: {CUDA_VISIBLE_DEVICES: 0}":           `4: role "a": env: "CUDA_VISIBLE_DEVICES" is set by Muster`,
		role + `env: {A: "\0"}`:                           `4: role "a": env: "A" has a NUL byte`,
		role + "ports: [8080]":                            `4: role "a": "8080" is not a port's name; Muster chooses the number`,
		role + "ports: [a-b, A_B]":                        `4: role "a": the ports "a-b" and "A_B" would both be in MUSTER_PORT_A_B`,
		role + "ready_path: /health":                      `4: role "a": ready_path needs a port`,
		role + "ports: p\n    ready_path: up":             `5: role "a": ready_path is "up"; it must be an HTTP path`,
		role + "colocate_with: a":                         `4: role "a": colocate_with goes round in a circle: a -> a`,
		bare + "workers: 1":                               `2: role "a": it has nothing to run`,
		bare + `command: [""]`:                            `3: role "a": the first item of command is empty`,
		bare + `command: [x, "a\0"]`:                      `3: role "a": command has a NUL byte`,
		bare + "command: [x, [y]]":                        "3: command item 1 is a list; it must be text",
		bare + "command: python t.py --lr=0.1":            "3: command is one string, but must be a list; write command: [python, t.py, --lr=0.1]",
		bare + "command: echo $RANK | cat":                `3: command is one string, but must be a list; write command: [sh, -c, "echo $RANK | cat"]`,
		bare + "args: --fast 1":                           "3: args is one string, but must be a list; write args: [--fast, 1]",
		bare + "binary: gone":                             `3: role "a": binary: there is no file`,
		bare + "binary: .":                                `3: role "a": binary: "`,
		pair + "workers: 65533":                           `7: role "b": workers is 65533, which takes the job past the limit of 65,536`,
		pair + "after: [aa]":                              `7: role "b": after names the unknown role "aa"; `,
		loop + "    after: [b]":                           `5: role "a": after goes round in a circle: b -> a -> b`,

		role + "workers: 4\n    instance_size: 3":            `5: role "a": instance_size is 3, which does not divide the number of workers, 4`,
		role + "workers: 4\n    min_instances: 2":            `5: role "a": min_instances is 2, but the role has only 1`,
		pair + "colocate_with: a\n    workers: 5":            `8: role "b": workers is 5, but it shares the bundles of "a", which has only 4`,
		pair + "colocate_with: a\n    resources: {GPU: 0.5}": `8: role "b": it asks for GPU 0.5, but shares the bundles of "a", which has only CPU 1`,
	} {
		path := writeJob(t, text)
		_, err := job.ReadFile(path)
		wantInvalid(t, err, path+":"+want)
	}
}

func TestReadFileStopsAtTheSizeLimit(t *testing.T) {
	_, err := job.ReadFile("/dev/zero") // It has no end.
	wantInvalid(t, err, "/dev/zero:1: the file is larger than the limit of 8 MiB")
}

func TestReadFileWrapsTheSystemsError(t *testing.T) {
	if _, err := job.ReadFile(filepath.Join(t.TempDir(), "gone.yaml")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
