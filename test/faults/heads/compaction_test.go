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
	"github.com/muster/muster/test/faults/internal/lab"
)

// compacted makes a folder whose log raft itself has compacted, and returns the names of its groups.
// The binary would need some 20,000 entries for that, so this head runs in the test.
func (r rig) compacted(dir, at string) (names []string) {
	ctx, stop := context.WithCancel(r.Ctx)
	defer stop()
	core, log := observer.New(zap.InfoLevel)
	ended := make(chan error, 1)
	go func() {
		ended <- head.Run(ctx, head.Config{
			Listen: at, DataDir: r.Path(dir), Token: lab.Token, Timing: timing.Default(), Network: mux.OS{}, Log: zap.New(core), SnapshotEvery: 8,
		})
	}()
	c := r.Dial(at)
	r.Eventually("two compactions", func() bool {
		names = append(names, fmt.Sprint("group-", len(names)))
		r.create(c, names[len(names)-1])
		return log.FilterMessage("compacting logs").Len() >= 2
	})
	stop()
	r.Check(<-ended)
	return names
}

func TestSnapshotsOfACompactedLog(t *testing.T) {
	r, at := newRig(t), lab.Address()
	names := r.compacted("head", at)
	states, _ := filepath.Glob(r.Path("head/snapshots/*/state.bin"))
	if len(states) != 2 {
		t.Fatalf("the snapshots are %v", states)
	}
	older, newer := states[0], states[1]
	if first, second := r.size(older), r.size(newer); first > second {
		older, newer = newer, older
	}

	r.Check(os.Truncate(older, 10))
	mended := r.Start("head --data-dir head --listen %s", at).Prints("dropping a snapshot that cannot be read")
	r.hasGroups(r.Dial(at), names...)
	mended.Kill()

	r.Check(os.Truncate(newer, 10))
	mended.Again().Exits(1, "does not reach back far enough: snapshot .* cannot be read")
	r.Check(os.RemoveAll(filepath.Dir(newer)))
	mended.Again().Exits(1, "a snapshot is missing")
}

func (r rig) size(path string) int64 {
	info, err := os.Stat(path)
	r.Check(err)
	return info.Size()
}

// The heads of a test cluster compact their logs early, so each of these catches up by a snapshot.
func TestEachHeadInTurnLosesItsDisk(t *testing.T) {
	r := newRig(t)
	cluster := clustertest.Start(t, clustertest.Config{Heads: 3, Nodes: clustertest.Nodes(1, 8)})
	c := cluster.Client()
	r.Sleeper(c, "keep", 1, 0)
	names := []string{"keep"}
	for i := range 3 {
		name := fmt.Sprint("head-", i)
		cluster.Wipe(name)
		for range 40 {
			names = append(names, fmt.Sprint("group-", len(names)))
			r.create(c, names[len(names)-1])
		}
		cluster.Restart(name)
		r.Leader(c, nil)
		cluster.Restart(name)
		r.Leader(c, nil)
	}
	r.hasGroups(c, names...)
	r.Undisturbed()
}
