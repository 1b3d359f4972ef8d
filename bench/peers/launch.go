//go:build linux

package main

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/muster/muster/bench/peers/party"
)

// launch times the commands that start four workers, each of which only leaves a mark.
func (b *bench) launch() trial {
	run := func(t *team, launcher ...string) sample {
		start := time.Now()
		t.output(slices.Concat(launcher, []string{"sh", "-c", `: >"$0/rank$RANK"`, t.folder})...)
		seconds := time.Since(start).Seconds()
		t.output("rm", "rank0", "rank1", "rank2", "rank3")
		return sample{cost: seconds}
	}
	startCluster := func(t *team) (launcher []string) {
		var access party.Access
		t.start(b.inGo()).call("Driver.Start", party.Order{Bin: b.bin, Nodes: 1}, &access)
		return []string{"MUSTER_ADDRESS=" + access.Address, "MUSTER_TOKEN=" + access.Token, filepath.Join(b.bin, "muster"), "run", "--workers", "4", "--"}
	}
	return trial{1, 9, []contender{
		{name: "running cluster", ours: true, open: func(t *team) sampler {
			launcher := startCluster(t)
			return func(int) sample { return run(t, launcher...) }
		}},
		{name: "with_cluster_start", ours: true, fresh: true, open: func(t *team) sampler {
			return func(int) sample {
				start := time.Now()
				launcher := startCluster(t)
				return sample{cost: time.Since(start).Seconds() + run(t, launcher...).cost}
			}
		}},
		{name: "torchrun", open: func(t *team) sampler {
			return func(int) sample {
				return run(t, "torchrun", "--nproc-per-node=4", "--master-addr=127.0.0.1", "--no-python")
			}
		}},
	}}
}
