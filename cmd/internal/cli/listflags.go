//go:build listflags

package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// With this tag, a program only prints its commands and flags, one fact on each line, for api/names.txt.
func init() { instead = listFlags }

func listFlags(command *cobra.Command) {
	path := command.CommandPath()
	fmt.Println(path)
	for _, alias := range command.Aliases {
		fmt.Println(path, "is also", alias)
	}
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		name := path + " --" + flag.Name
		if variable := Variable(command, flag.Name); variable != "" {
			fmt.Printf("%s %s %q $%s\n", name, flag.Value.Type(), flag.DefValue, variable)
		} else {
			fmt.Println(name)
		}
		if flag.Shorthand != "" {
			fmt.Println(name, "is also -"+flag.Shorthand)
		}
		if command.HasSubCommands() && command.PersistentFlags().Lookup(flag.Name) != nil {
			fmt.Println(name, "is inherited")
		}
	})
	for _, child := range command.Commands() {
		listFlags(child)
	}
}
