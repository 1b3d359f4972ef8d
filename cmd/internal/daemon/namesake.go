package daemon

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/cli"
)

// Main runs a head or a node, and exits.
//
// coreutils has a head too, and Node.js a node. So a call by the bare name that does not begin with one of
// the command's flags becomes the program that PATH would have found without this one, if there is any.
func Main(command *cobra.Command) {
	if os.Args[0] == command.Name() && !meant(command, os.Args[1:]) {
		if other := namesake(command.Name()); other != "" {
			err := syscall.Exec(other, os.Args, os.Environ())
			fmt.Fprintf(os.Stderr, "%s: cannot run %s: %v; Muster's own is muster-%[1]s\n", command.Name(), other, err)
			os.Exit(cli.Failed)
		}
	}
	command.Long += "\n\nA flag may also come from a variable, such as MUSTER_DATA_DIR for --data-dir, or from the file in --config."
	cli.Main(command)
}

// meant leaves out --version, which build tools ask of the namesakes.
func meant(command *cobra.Command, args []string) bool {
	if len(args) == 0 {
		return false
	}
	flag, _, _ := strings.Cut(args[0], "=")
	name, isLong := strings.CutPrefix(flag, "--")
	return isLong && (name == "help" || name == "config" || command.Flags().Lookup(name) != nil)
}

// namesake returns the program after this one on PATH. Each counts only where it first appears, so that two installs cannot hand a call back and forth.
func namesake(name string) string {
	path, _ := os.Executable()
	self, err := os.Stat(path)
	if err != nil {
		return ""
	}
	var seen []os.FileInfo
	met := func(file os.FileInfo) bool {
		return slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(file, other) })
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		candidate, _ := filepath.Abs(filepath.Join(dir, name))
		if _, err := exec.LookPath(candidate); err != nil {
			continue
		}
		if file, err := os.Stat(candidate); err == nil && !met(file) {
			if met(self) {
				return candidate
			}
			seen = append(seen, file)
		}
	}
	return ""
}
