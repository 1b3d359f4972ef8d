//go:build faults

package e2e

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/weights"
)

// capped runs a program with 256 MiB of memory, and 5 s of CPU. That stands for "quickly", and a busy machine does not change it.
const capped = `#!/bin/sh
ulimit -d 262144 && ulimit -t 5 && GOMAXPROCS=2 exec "$@"
`

const errandVariable = "MUSTER_TEST_ERRAND"

// errands reach the limits that no command does. This binary runs one in place of its tests, if errandVariable names it.
var errands = map[string]func(context.Context) error{
	"call": func(ctx context.Context) error {
		// Memory that cannot be written does not count against the cap, but a copy of it would.
		luggage := must(syscall.Mmap(-1, 0, 1<<30, syscall.PROT_READ, syscall.MAP_ANON|syscall.MAP_PRIVATE))
		_, err := client.Call[struct{}](ctx, must(must(client.Dial(ctx)).Actors(ctx, "residents"))[0], visit{luggage})
		return err
	},
	"inspect": func(context.Context) error {
		_, err := weights.Inspect("huge.safetensors")
		return err
	},
	"hoard": func(context.Context) error {
		var hoard [][]byte
		for range 512 {
			hoard = append(hoard, make([]byte, 1<<20))
		}
		return fmt.Errorf("got %d MiB", len(hoard))
	},
}

func init() {
	if errand := errands[os.Getenv(errandVariable)]; errand != nil {
		fmt.Println(errand(context.Background()))
		os.Exit(0)
	}
}

func TestEachLimitIsRefusedByNameUnderACap(t *testing.T) {
	s := newSite(t)
	write := func(name, text string, size int64) {
		path := filepath.Join(s.dir, name)
		must(0, os.MkdirAll(filepath.Dir(path), 0o700))
		must(0, os.WriteFile(path, []byte(text), 0o700))
		must(0, os.Truncate(path, max(size, int64(len(text))))) // The rest is a hole.
	}
	write("capped", capped, 0)
	// The script is run by a shell, since a file that was just written may still be open in a child of another test.
	run := func(m *machine, program, line string, rest ...string) *process {
		return m.start(must(filepath.Rel(bin, "/bin/sh"))+" capped "+program+" "+line, rest...)
	}
	errand := func(name string) *process { return run(s.with(errandVariable+"="+name), must(os.Executable()), "") }
	muster := filepath.Join(bin, "muster")

	control := run(s.with(errandVariable+"=hoard"), "sh -c", "", must(os.Executable())+" 2>&1 | head -3")
	control.exits(0, "out of memory|cannot allocate memory")

	long := strings.Repeat("x", 254)
	aliases := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 16; i++ {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 8))
	}
	write("ship/hole", "", 3<<30)
	write("hole", "", 3<<30)
	const create, submit = "group create -f", "job submit -f"
	for i, c := range []struct{ command, file, says string }{
		{create, "bundles: [" + strings.Repeat("{CPU: 1},", 65536) + "{CPU: 1}]", "65,536"},
		{create, "bundles: [" + strings.Repeat("{},", 2<<20) + "{}]", "65,536"},
		{create, "bundles:\n" + strings.Repeat("- CPU: 1\n", 900_000), "65,536"},
		{create, `{"bundles": [` + strings.Repeat(`{"CPU":1},`, 800_000) + `{"CPU":1}]}`, "65,536"},
		{create, "device_groups: {nproc_per_node: 8, g: {device: GPU, workers: [w], ranks: 2000000000}}", "65,536"},
		{create, `device_groups: {nproc_per_node: 8, g: {device: GPU, workers: [w], ranks: "list(range(0, 2000000000))"}}`, "65,536"},
		{submit, "roles: {r: {workers: 2000000000, command: [x]}}", "65,536"},
		{create, aliases, "aliases expanded.* 8 MiB"},
		{submit, aliases, "aliases expanded.* 8 MiB"},
		{submit, "working_dir: ship\nroles: {r: {command: [x]}}", "2 GiB"},
		{submit, "roles: {r: {binary: hole}}", "2 GiB"},
		{create, "name: " + long + "\nbundles: [{CPU: 1}]", "limit is 253"},
		{create, "bundles: [{CPU: 1}]\nbundle_label_selector: [{" + long + ": v}]", "limit is 253"},
		{create, "bundles: [{CPU: 1}]\nbundle_label_selector: [{k: " + long + "}]", "limit is 253"},
		{create, "bundles: [{CPU: 0.00009}]", `0\.0001`},
		{create, "bundles: [{GPU: 1.5}]", "whole"},
	} {
		name := fmt.Sprint("input-", i)
		write(name, c.file, 0)
		run(s.machine, muster, c.command, name).exits(2, c.says)
	}
	for line, says := range map[string]string{
		"group create -f hole":                      "8 MiB",
		"job submit -f hole":                        "8 MiB",
		"plan -f /dev/zero":                         "8 MiB",
		"run --workers 2000000000 true":             "65,536",
		"run --working-dir ship true":               "2 GiB",
		"run --name " + long + " true":              "limit is 253",
		"run --namespace " + long + " true":         "limit is 253",
		"run --resource " + long + "=1 true":        "limit is 253",
		"run --selector k=in(v," + long + ") false": "limit is 253",
	} {
		run(s.machine, muster, line).exits(2, says)
	}
	for _, flags := range []string{"--name " + long, "--label " + long + "=v", "--label k=" + long} {
		run(s.machine, filepath.Join(bin, "node"), "--data-dir c "+flags).exits(2, "limit is 253")
	}
	run(s.with("MUSTER_TOKEN="), muster, "nodes --token-file /dev/zero").exits(1, "4 KiB")

	write("huge.safetensors", string(binary.LittleEndian.AppendUint64(nil, 1<<30))+"{", 2<<30)
	errand("inspect").exits(0, "limit of 100 MB")
	errand("call").exits(0, "limit of 64 MiB")
	s.serves()
}
