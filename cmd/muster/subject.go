package main

import (
	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/cli"
)

// subjectFlags narrow a list to one job, group or node.
type subjectFlags struct{ job, group, node string }

func (f *subjectFlags) addTo(command *cobra.Command) {
	set := command.Flags()
	set.StringVar(&f.job, "job", "", "only those of the job with this `NAME` or id")
	set.StringVar(&f.group, "group", "", "only those of the group with this `NAME` or id")
	set.StringVar(&f.node, "node", "", "only those of the node with this `NAME`")
	command.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return cli.BadInputf("unexpected argument %q: name it with --job, --group or --node", args[0])
		}
		given := 0
		for name, value := range map[string]string{"job": f.job, "group": f.group, "node": f.node} {
			if value != "" {
				given++
			} else if set.Changed(name) { // As from a variable that is not set, which must not mean all.
				return cli.BadInputf("--%s is empty", name)
			}
		}
		if given > 1 {
			return cli.BadInputf("give only one of --job, --group and --node")
		}
		return nil
	}
}
