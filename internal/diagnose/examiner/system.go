package examiner

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"github.com/muster/muster/internal/machine/exam"
)

func readSystem(dataDir string) *exam.System {
	return &exam.System{
		OS: runtime.GOOS,
		// Go raises its own limit, and gives its children the one that it started with.
		OpenFiles:    number(exec.Command("/bin/sh", "-c", "ulimit -n").Output()),
		SharedMemory: free("/dev/shm"), Disk: free(dataDir),
		PtraceScope:   int(number(os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"))),
		NVIDIADevices: exists("/dev/nvidiactl"),
		PeerMemory:    exists("/sys/module/nvidia_peermem") || exists("/sys/module/nv_peer_mem"),
		NICs:          nics(),
	}
}

func nics() (names []string) {
	entries, _ := os.ReadDir("/sys/class/infiniband") // Most machines have none.
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func number(text []byte, unread error) int64 {
	n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if unread != nil || err != nil {
		return -1
	}
	return n
}

func free(folder string) int64 {
	var stat syscall.Statfs_t
	if syscall.Statfs(folder, &stat) != nil || stat.Blocks == 0 { // A tmpfs of no set size has no blocks.
		return -1
	}
	return int64(stat.Bavail * uint64(stat.Bsize))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
