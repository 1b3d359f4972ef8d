package testkit

import (
	"fmt"
	"os/exec"
	"runtime/debug"
)

// Module is what the paths of Muster's packages begin with.
const Module = "github.com/muster/muster/"

// Build links commands of this module, such as "cmd/head", into a folder. They have the test's own build tags and race detector.
func Build(folder, linkerFlags string, commands ...string) error {
	args := []string{"build", "-ldflags=-s -w " + linkerFlags, "-o", folder + "/"}
	info, _ := debug.ReadBuildInfo()
	for _, setting := range info.Settings {
		if setting.Key == "-race" || setting.Key == "-tags" {
			args = append(args, setting.Key+"="+setting.Value)
		}
	}
	for _, command := range commands {
		args = append(args, Module+command)
	}
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}
