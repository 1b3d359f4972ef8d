//go:build faults

package heads

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/internal/head"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/timing"
)

// compacted makes a folder whose log raft itself has compacted, and returns the names of its groups.
// The binary would need some 20,000 entries for that, so this head runs in the test.
func (r rig) compacted(dir, at string) (names []string) {
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	core, log := observer.New(zap.InfoLevel)
	ended := make(chan error, 1)
	go func() {
		ended <- head.Run(ctx, head.Config{
			Listen: at, DataDir: r.path(dir), Token: token, Timing: timing.Default(), Network: mux.OS{}, Log: zap.New(core), SnapshotEvery: 8,
		})
	}()
	c := r.dial(at)
	r.eventually("two compactions", func() bool {
		names = append(names, fmt.Sprint("group-", len(names)))
		r.create(c, names[len(names)-1])
		return log.FilterMessage("compacting logs").Len() >= 2
	})
	stop()
	r.check(<-ended)
	return names
}

func TestSnapshotsOfACompactedLog(t *testing.T) {
	r, at := newRig(t), address()
	names := r.compacted("head", at)
	states, _ := filepath.Glob(r.path("head/snapshots/*/state.bin"))
	if len(states) != 2 {
		t.Fatalf("the snapshots are %v", states)
	}
	older, newer := states[0], states[1]
	if first, second := r.size(older), r.size(newer); first > second {
		older, newer = newer, older
	}

	r.check(os.Truncate(older, 10))
	mended := r.start("head --data-dir head --listen %s", at).prints("dropping a snapshot that cannot be read")
	r.hasGroups(r.dial(at), names...)
	mended.kill()

	r.check(os.Truncate(newer, 10))
	mended.again().exits(1, "does not reach back far enough: snapshot .* cannot be read")
	r.check(os.RemoveAll(filepath.Dir(newer)))
	mended.again().exits(1, "a snapshot is missing")
}

func (r rig) size(path string) int64 {
	info, err := os.Stat(path)
	r.check(err)
	return info.Size()
}

// The heads of a test cluster compact their logs early, so each of these catches up by a snapshot.
func TestEachHeadInTurnLosesItsDisk(t *testing.T) {
	r := newRig(t)
	cluster := clustertest.Start(t, clustertest.Config{Heads: 3, Nodes: clustertest.Nodes(1, 8)})
	c := cluster.Client()
	r.sleeper(c, "keep", 1, 0)
	names := []string{"keep"}
	for i := range 3 {
		name := fmt.Sprint("head-", i)
		cluster.Wipe(name)
		for range 40 {
			names = append(names, fmt.Sprint("group-", len(names)))
			r.create(c, names[len(names)-1])
		}
		cluster.Restart(name)
		r.leader(c, trio{})
		cluster.Restart(name)
		r.leader(c, trio{})
	}
	r.hasGroups(c, names...)
	r.undisturbed()
}
