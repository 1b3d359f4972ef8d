package node

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/pb"
)

func TestOnlyARecentOOMKillIsHeldAgainstAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var kills atomic.Int64
		kills.Store(4)
		w := newOOMWitness(kills.Load, true)
		go w.watch(t.Context())
		says := func(when string, code int32, want string) {
			t.Helper()
			exit := &pb.Exit{Code: code}
			if w.testify(exit); !strings.HasPrefix(exit.Cause, want) || want == "" && exit.Cause != "" {
				t.Errorf("%s, code %d has the cause %q, want %q", when, code, exit.Cause, want)
			}
		}
		says("after kills from before its start", 137, "")

		time.Sleep(10*oomSample - time.Second)
		kills.Add(1)
		time.Sleep(oomSample)
		says("soon after a kill", 137, ", probably out of memory")
		says("soon after a kill", 1, ", soon after a process in the node's cgroup ran out of memory")
		says("soon after a kill", 0, "")

		time.Sleep(oomSample)
		says("long after a kill", 137, "")
	})
}
