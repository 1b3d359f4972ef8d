package rdmabackend

import (
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// enoughMemlock is the least limit under which rdma is chosen unasked. The usual defaults are 64 KiB and 8 MiB.
	enoughMemlock = 1 << 30
	memlockCure   = "raise it with `ulimit -l unlimited`, LimitMEMLOCK=infinity or `docker run --ulimit memlock=-1`, or grant CAP_IPC_LOCK"
)

// memlockLimit returns how much this process may pin, if there is a limit.
func memlockLimit() (bytes uint64, limited bool) {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur >= math.MaxInt64 {
		return 0, false
	}
	status, _ := os.ReadFile("/proc/self/status")
	users, _ := os.ReadFile("/proc/self/uid_map")
	return limit.Cur, !mayExceedMemlock(string(status), string(users))
}

var effective = regexp.MustCompile(`(?m)^CapEff:\s*(\w+)$`)

// mayExceedMemlock reports CAP_IPC_LOCK, which counts only in the first user namespace.
func mayExceedMemlock(status, uidMap string) bool {
	const ipcLock = 1 << 14
	match := effective.FindStringSubmatch(status)
	if users := strings.Join(strings.Fields(uidMap), " "); match == nil || users != "" && users != "0 0 4294967295" {
		return false
	}
	capabilities, _ := strconv.ParseUint(match[1], 16, 64)
	return capabilities&ipcLock != 0
}

// explainMemlock adds the likely cause to an error of pinning memory, which queues do too.
// The kernel says ENOMEM, or EPERM for a limit of 0.
func explainMemlock(err error) error {
	if !errors.Is(err, syscall.ENOMEM) && !errors.Is(err, syscall.EPERM) {
		return err
	}
	if limit, limited := memlockLimit(); limited {
		return fmt.Errorf("%w: the memlock limit is %d KiB, and memory counts once for each NIC: %s", err, limit>>10, memlockCure)
	}
	return err
}
