//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/bench/peers/party"
)

// A row is one comparison. Its floor and goal are ratios, and may be 0 for none.
type row struct {
	name        string
	unit        unit
	floor, goal float64
	// A row has a trial, whose first peer is the one that counts. Without one, it is kv_tcp_peers.
	trial func(*bench) trial
}

var rows = []row{
	{"cold_start", milliseconds, 10, 30, (*bench).coldStart},
	{"reserve_latency", milliseconds, 2, 5, onCluster("ReserveLatency", 4)},
	{"reserve_rate", perSecond("groups/s"), 15, 40, onCluster("ReserveRate", 4)},
	{"gang_start", milliseconds, 15, 30, onCluster("GangStart", 4)},
	{"call_sync", perSecond("calls/s"), 5, 15, onCluster("CallSync", 1)},
	{"call_pipelined", perSecond("calls/s"), 25, 100, onCluster("CallPipelined", 1)},
	{"launch", milliseconds, 15, 40, (*bench).launch},
	{"node_kill", milliseconds, 8, 50, loseNode(syscall.SIGKILL)},
	{"node_hang", milliseconds, 10, 20, loseNode(syscall.SIGSTOP)},
	{"weights_tcp", gigabytes, 0.9, 1.1, (*bench).weightsTCP},
	{"weights_fanout", gigabytes, 3, 3.4, (*bench).weightsFanout},
	{"weights_local", gigabytes, 3, 6, (*bench).weightsLocal},
	kvTCP32K,
	kvTCP4K,
	{"kv_tcp_peers", gigabytes, 1, 1.5, nil},
	{"kv_local", gigabytes, 0.7, 1, (*bench).cacheLocal},
	{"allreduce_small", milliseconds, 5, 15, allReduce(4<<10, 50)},
	{"allreduce_large", milliseconds, 1.2, 1.6, allReduce(64<<20, 1)},
	{"idle_head", mebibytes, 0, 0, idleMemory(func(idle party.Idle) int64 { return idle.Head })},
	{"idle_node", mebibytes, 0, 0, idleMemory(func(idle party.Idle) int64 { return idle.Node })},
	{"weights_memory", mebibytes, 0, 0, (*bench).weightsMemory},
}

var (
	kvTCP32K = row{"kv_tcp_32k", gigabytes, 0.9, 1.05, func(b *bench) trial { return b.cacheTCP(b.request32K()) }}
	kvTCP4K  = row{"kv_tcp_4k", gigabytes, 0.8, 1, func(b *bench) trial { return b.cacheTCP(b.request4K()) }}
)

// ceilings are the most that Muster's own figure may be, in the row's unit.
var ceilings = map[string]float64{"idle_head": 55, "idle_node": 25}

func chooseRows(only string) ([]row, error) {
	var known []string
	for _, r := range rows {
		known = append(known, r.name)
	}
	wanted := strings.FieldsFunc(only, func(c rune) bool { return c == ',' || c == ' ' })
	for _, name := range wanted {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no row %q; choose among %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return len(wanted) > 0 && !slices.Contains(wanted, r.name) }), nil
}

// outcomes runs the row's trial, unless that has been done, and parts Muster's outcomes from the peers'.
func (r row) outcomes(b *bench) (ours, peers []*outcome, err error) {
	if b.outcomes[r.name] == nil {
		b.outcomes[r.name] = b.takeTurns(r.trial(b), func() { b.rest(time.Second) })
	}
	for _, o := range b.outcomes[r.name] {
		if !o.ours {
			peers = append(peers, o)
		} else if ours = append(ours, o); o.err != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", o.name, o.err))
		}
	}
	return ours, peers, err
}

// measure returns the row's own line, and then one for each other contender, of either side.
func (r row) measure(b *bench) ([]line, error) {
	if r.trial == nil {
		return r.againstEngines(b)
	}
	ours, peers, err := r.outcomes(b)
	if err != nil {
		return nil, err
	}
	if len(peers) == 0 {
		peers = []*outcome{nil}
	}
	lines := []line{r.headline(ours[0], peers[0])}
	for _, o := range ours[1:] {
		lines = append(lines, compare(r.name+"/"+o.name, r.unit, o, peers[0]))
	}
	for _, peer := range peers[1:] {
		lines = append(lines, compare(r.name+"/"+strings.ToLower(strings.ReplaceAll(peer.name, " ", "_")), r.unit, ours[0], peer))
	}
	return lines, nil
}

func (r row) headline(ours, peer *outcome) line {
	l := compare(r.name, r.unit, ours, peer)
	l.Floor, l.Goal, l.Ceiling = r.floor, r.goal, ceilings[r.name]
	return l
}

var engines = []string{"Gloo", "NIXL read", "NIXL write", "Mooncake"}

// againstEngines gives the lowest ratio to any engine at either size of block. It does not count if only Gloo ran.
func (r row) againstEngines(b *bench) ([]line, error) {
	var lowest line
	var absent error
	for _, size := range []row{kvTCP32K, kvTCP4K} {
		ours, peers, err := size.outcomes(b)
		if err != nil {
			return nil, err
		}
		ran := func(names ...string) []*outcome {
			return slices.DeleteFunc(slices.Clone(peers), func(o *outcome) bool { return o.err != nil || !slices.Contains(names, o.name) })
		}
		for _, o := range peers {
			if o.err != nil && slices.Contains(engines, o.name) {
				absent = errors.Join(absent, fmt.Errorf("%s in %s: %w", o.name, size.name, o.err))
			}
		}
		if len(ran(engines[1:]...)) == 0 {
			none := &outcome{contender: contender{name: "NIXL, Mooncake"}, err: absent}
			return []line{r.headline(ours[0], sized(b, none, nil))}, nil
		}
		for _, peer := range ran(engines...) {
			if l := r.headline(ours[0], peer); lowest.Ratio == nil || *l.Ratio < *lowest.Ratio {
				lowest, lowest.From = l, size.name
			}
		}
	}
	if absent != nil {
		lowest.Reason = absent.Error()
	}
	return []line{lowest}, nil
}
