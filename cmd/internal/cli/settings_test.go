package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/release"
)

// try runs a small program, whose commands print their flags, with a file c.yaml and some variables.
func try(t *testing.T, file, env, args string) (int, string) {
	t.Chdir(t.TempDir())
	t.Setenv("HOME", "/home/a")
	if err := os.WriteFile("c.yaml", []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	for pair := range strings.FieldsSeq(env) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	root, run := &cobra.Command{Use: "tool"}, &cobra.Command{Use: "run"}
	dir, address := root.PersistentFlags().String("data-dir", "", "`DIR`"), root.PersistentFlags().String("address", "", "`ADDR[,ADDR]`")
	Ambient(root.PersistentFlags(), "address")
	gpus, detach, labels := run.Flags().Int("gpus", 0, "`N`"), run.Flags().Bool("detach", false, ""), run.Flags().StringArray("label", nil, "`KEY=VALUE`")
	run.RunE = func(command *cobra.Command, _ []string) error {
		command.Printf("dir=%s; address=%s; gpus=%d,%t; detach=%t; labels=%q", *dir, *address, *gpus, command.Flags().Changed("gpus"), *detach, *labels)
		_, err := Pairs("label", *labels)
		return err
	}
	root.AddCommand(run)
	var out strings.Builder
	root.SetOut(&out)
	root.SetErr(&out)
	root.SetArgs(strings.Fields(args))
	return Run(t.Context(), root), out.String()
}

func TestFlagsComeFromTheEnvironmentAndAFile(t *testing.T) {
	const withFile = "run --config c.yaml"
	for i, c := range []struct {
		file, env, args string
		code            int
		want            string
	}{
		{"data-dir: f", "MUSTER_DATA_DIR=e", withFile + " --data-dir t", 0, "dir=t;"},
		{"data-dir: f", "MUSTER_DATA_DIR=e", withFile, 0, "dir=e;"},
		{"data_dir: ~/f", "MUSTER_DATA_DIR= MUSTER_CONFIG=c.yaml", "run", 0, "dir=/home/a/f;"},
		{"address: [a, b]", "MUSTER_ADDRESS=", withFile, 0, "address=a,b;"},
		{"address: f", "MUSTER_ADDRESS=e", withFile, 0, "address=;"},
		{"# nothing", "MUSTER_GPUS=0,1", withFile, 0, "gpus=0,false;"},
		{"run: {gpus: 0, detach: yes}", "", withFile, 0, "gpus=0,true; detach=true"},
		{"run: {label: {b: 1.10, a: x}}", "", withFile, 0, `["a=x" "b=1.10"]`},
		{"run: {label: [b=1, a=x]}", "", withFile, 0, `["b=1" "a=x"]`},
		{"run: {label: f=1}", "MUSTER_RUN_LABEL=a=in(x,y),b=2", withFile, 0, `["a=in(x,y)" "b=2"]`},
		{"run: {label: f=1}", "MUSTER_RUN_LABEL=e=1", withFile + " --label t=1", 0, `["t=1"]`},
		{"", "MUSTER_VERSION=9 MUSTER_HELP=x", "run", 0, "dir=;"},
		{"", "", "--version", 0, "tool version " + release.Version + " (Muster, "},

		{"", "MUSTER_RUN_GPUS=two", "run", 2, `MUSTER_RUN_GPUS: "two" is no value for --gpus: write a whole number` + "\n"},
		{"", "MUSTER_RUN_LABEL=bare", "run", 2, "write NAME=VALUE (--label is set by MUSTER_RUN_LABEL)"},
		{"run:\n  label: bare", "", withFile, 2, "(--label is set by c.yaml:2)"},
		{"run:\n  gpus: two", "", withFile, 2, `c.yaml:2: gpus is "two"`},
		{"run:\n  labels: {}", "", withFile, 2, `c.yaml:2: unknown field "labels"; did you mean "label"?`},
		{"run: {address: a}", "", withFile, 2, "go at the top of the file"},
		{"data-dir: a\ndata_dir: b", "", withFile, 2, "c.yaml:2: data-dir is given twice"},
		{"data-dir: [a, b]", "", withFile, 2, "data-dir is a list"},
		{"0123456789abcdef", "", withFile, 2, "c.yaml:1: this is not a config file"},
		{"", "MUSTER_CONFIG=gone.yaml", "run", 2, "no such file or directory (--config is set by MUSTER_CONFIG)"},
		{"", "", "completion bsah", 2, `did you mean "bash"?`},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			if code, out := try(t, c.file, c.env, c.args); code != c.code || !strings.Contains(out, c.want) {
				t.Errorf("%+v: exited with %d and printed %s", c, code, out)
			}
		})
	}
}
