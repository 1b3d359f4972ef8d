package node

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/muster/muster/internal/pb"
)

// torchDefaults are the variables that torchrun sets unless the user has.
func torchDefaults(order *pb.WorkerOrder) []string {
	if order.Store.GetPort() == 0 {
		return nil
	}
	defaults := []string{"TORCH_NCCL_ASYNC_ERROR_HANDLING=1"}
	if order.LocalWorldSize > 1 {
		defaults = append(defaults, "OMP_NUM_THREADS=1") // Else each would start a thread for every core.
	}
	return defaults
}

// showStore sets those that torchrun always sets, but for the ranks that every worker has.
func showStore(order *pb.WorkerOrder, errorFile string, set func(name string, value any)) {
	if order.Store.GetPort() == 0 {
		return
	}
	set("MASTER_ADDR", order.Store.Host)
	set("MASTER_PORT", order.Store.Port)
	set("GROUP_RANK", order.GroupRank)
	set("GROUP_WORLD_SIZE", order.GroupWorldSize)
	set("ROLE_NAME", order.Role)
	set("ROLE_RANK", order.Rank)
	set("ROLE_WORLD_SIZE", order.WorldSize)
	set("TORCHELASTIC_RUN_ID", cmp.Or(order.Job, order.Id.Group))
	set("TORCHELASTIC_RESTART_COUNT", order.Restarts)
	set("TORCHELASTIC_MAX_RESTARTS", order.MaxRestarts)
	set("TORCHELASTIC_ERROR_FILE", errorFile)
	set("TORCHELASTIC_SIGNALS_TO_HANDLE", "SIGTERM,SIGINT,SIGHUP,SIGQUIT")
	if order.Program.Store == pb.Program_NODE {
		set("TORCHELASTIC_USE_AGENT_STORE", "True")
	} else {
		set("TORCHELASTIC_USE_AGENT_STORE", "False")
	}
}

// errorFile returns where torch's @record may write. A worker's attempts share the name, so that restarts leave no pile.
func (l *launch) errorFile(w *workspace) string {
	id := l.order.Id
	role := sha256.Sum256([]byte(id.Group + "/" + id.Role)) // Its name may be too long for a file's.
	path := filepath.Join(w.dir, fmt.Sprintf("error-%x-%d.json", role[:6], id.Index))
	_ = os.Remove(path) // There is seldom one.
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

// writtenAt returns when a worker recorded its error, or the zero time. That dates a failure
// better than the exit does: a rank may take longer to exit than the peers that it brings down.
func writtenAt(errorFile string) time.Time {
	if info, err := os.Stat(errorFile); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}
