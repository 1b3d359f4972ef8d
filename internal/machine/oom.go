package machine

import (
	"io/fs"
	"os"
	"slices"
)

// An OOMCounter is where the kernel counts the processes that its OOM killer has ended.
// It does not say which they were: only the kernel's own log does.
type OOMCounter struct {
	// OwnCgroup means that only those of this process's cgroup are counted, and not the whole machine's.
	OwnCgroup bool
	root      fs.FS
	file      string
}

// FindOOMCounter returns the narrowest counter that covers this process and its children.
func FindOOMCounter() OOMCounter { return findOOMCounter(os.DirFS("/")) }

func findOOMCounter(root fs.FS) OOMCounter {
	// Under v2, a cgroup without the controller is counted with its nearest ancestor that has it.
	for _, dir := range cgroupFolders(root, "memory") {
		for _, name := range []string{"memory.events.local", "memory.events", "memory.oom_control"} {
			if file := dir + "/" + name; slices.Contains(words(root, file), "oom_kill") {
				return OOMCounter{true, root, file}
			}
		}
	}
	return OOMCounter{false, root, "proc/vmstat"}
}

// Kills returns the count now, or 0 if the system keeps none. It rises before the victim dies.
func (c OOMCounter) Kills() int64 { return valueOf(words(c.root, c.file), "oom_kill") }
