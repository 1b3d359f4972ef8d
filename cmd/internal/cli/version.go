package cli

import (
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/muster/muster/internal/release"
)

const versionFlag = "version"

// version names the release and the platform, and the commit if the build recorded one.
func version() string {
	details := []string{"Muster", runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, s := range info.Settings {
			if s.Key == "vcs.revision" {
				details = append(details, "commit "+s.Value[:min(12, len(s.Value))])
			} else if s.Key == "vcs.modified" && s.Value == "true" {
				details = append(details, "modified")
			}
		}
	}
	return release.Version + " (" + strings.Join(details, ", ") + ")"
}
