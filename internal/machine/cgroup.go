package machine

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// unescape undoes the quoting of paths in /proc/self/mountinfo.
var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace

// cgroupFolders returns the folders of the process's cgroup for a controller, and
// of its ancestors up to where the hierarchy is mounted.
func cgroupFolders(root fs.FS, controller string) []string {
	cgroup, v1 := membership(root, controller)
	if cgroup == "" {
		return nil
	}
	var folders []string
	for line := range strings.Lines(text(root, "proc/self/mountinfo")) {
		// ID PARENT DEVICE ROOT POINT OPTIONS [TAG]... - TYPE SOURCE OPTIONS
		before, after, _ := strings.Cut(line, " - ")
		mount, system := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(system) < 2 {
			continue
		}
		if v1 && (system[0] != "cgroup" || !listed(system[len(system)-1], controller)) || !v1 && system[0] != "cgroup2" {
			continue
		}
		// A container's mount shows a subtree. The process may be outside it, or
		// outside its cgroup namespace, and then those limits are not its own.
		below, inside := strings.CutPrefix(cgroup+"/", strings.TrimSuffix(unescape(mount[3]), "/")+"/")
		if !inside || strings.HasPrefix(below, "../") {
			continue
		}
		point := path.Join(".", unescape(mount[4]))
		for below = path.Clean("/" + below); below != "/"; below = path.Dir(below) {
			folders = append(folders, path.Join(point, below))
		}
		folders = append(folders, point)
	}
	return folders
}

// membership returns the process's cgroup in the hierarchy that has the
// controller: one of v1 if there is such, else that of v2.
func membership(root fs.FS, controller string) (cgroup string, v1 bool) {
	for line := range strings.Lines(text(root, "proc/self/cgroup")) {
		// ID:CONTROLLERS:PATH
		switch fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); {
		case len(fields) < 3:
		case listed(fields[1], controller):
			return fields[2], true
		case fields[0] == "0":
			cgroup = fields[2]
		}
	}
	return cgroup, false
}

func listed(list, name string) bool { return slices.Contains(strings.Split(list, ","), name) }
