package local

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/muster/muster/internal/release"
)

// findProgram returns the path of this release's head or node: the one beside this program, or else muster-KIND on PATH.
// It asks each for its version, since what is called head or node may well be coreutils' or Node.js.
func findProgram(ctx context.Context, kind string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	beside := filepath.Dir(self)
	for _, name := range []string{filepath.Join(beside, "muster-"+kind), filepath.Join(beside, kind), "muster-" + kind} {
		path, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		if out, _ := exec.CommandContext(ctx, path, "--version").Output(); strings.HasPrefix(string(out), kind+" version "+release.Version+" (Muster") {
			return path, nil
		} else if ctx.Err() != nil {
			return "", context.Cause(ctx)
		}
	}
	return "", fmt.Errorf("there is no muster-%s of version %s that runs, in %s or on PATH; install all three programs together", kind, release.Version, beside)
}
