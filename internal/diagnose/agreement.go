package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/internal/machine/exam"
)

// maxSkew is how far a clock may be from the others'. Failures are put in order by their times.
const maxSkew = time.Second

// agreements are what must be the same on all that have it.
var agreements = []struct {
	check, what string
	level       Level
	advice      string
	of          func(*member) string
}{
	{"version", "Muster", Warn, "install one version everywhere, and restart the heads and nodes that differ", func(m *member) string { return m.version }},
	{"driver", "driver", Warn, "install one driver everywhere, so that a job does the same wherever it is placed",
		func(m *member) string { return cmp.Or(m.facts.NVML, &exam.NVML{}).Driver }},
	{"cuda", "CUDA", Warn, "build for the oldest, or install one driver everywhere", func(m *member) string { return cmp.Or(m.facts.NVML, &exam.NVML{}).CUDA }},
	{"nccl", "NCCL", Fail, "ranks with different versions cannot form a group: install one, or name it in each node's MUSTER_NCCL_LIBRARY",
		func(m *member) string { return cmp.Or(m.facts.NCCL, &exam.NCCL{}).Version }},
	{"rdma", "RDMA on", Warn, "InfiniBand and RoCE do not reach each other, so transfers between these use tcp: keep a job on one kind", func(m *member) string {
		layers := map[string]bool{}
		for _, port := range cmp.Or(m.facts.RDMA, &exam.RDMA{}).Ports {
			if port.Trouble == "" {
				layers[linkLayer(port)] = true
			}
		}
		if len(layers) != 1 { // With both, it reaches all.
			return ""
		}
		return slices.Collect(maps.Keys(layers))[0]
	}},
}

// compare finds those that differ from the most.
func compare(members []*member) (all []Finding) {
	for _, agreement := range agreements {
		having := map[string][]string{}
		for _, m := range members {
			if value := agreement.of(m); value != "" {
				having[value] = append(having[value], m.node)
			}
		}
		values := slices.SortedFunc(maps.Keys(having), func(a, b string) int { return cmp.Or(len(having[b])-len(having[a]), cmp.Compare(b, a)) })
		for _, value := range values[min(1, len(values)):] {
			all = append(all, Finding{agreement.level, agreement.check, having[value],
				fmt.Sprintf("%s %s, against %s on %s", agreement.what, value, values[0], Some(having[values[0]])), agreement.advice})
		}
	}
	return append(all, compareClocks(members)...)
}

// compareClocks goes by the middle one, since this machine's may be the one that is wrong.
func compareClocks(members []*member) (all []Finding) {
	members = slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m.version == "" })
	if len(members) < 2 {
		return nil
	}
	slices.SortStableFunc(members, func(a, b *member) int { return cmp.Compare(a.ahead, b.ahead) })
	middle := members[len(members)/2]
	for _, m := range members {
		f := findings{node: m.node}
		if skew, way := m.ahead-middle.ahead, "ahead of"; skew.Abs()-m.doubt-middle.doubt <= maxSkew {
			f.add(OK, "clock", fmt.Sprintf("no more than %v from the others'", maxSkew), "")
		} else {
			if skew < 0 {
				way = "behind"
			}
			f.add(Warn, "clock", fmt.Sprintf("%v %s the others', so logs and failures may be put in the wrong order", skew.Abs().Round(time.Second), way),
				"run chrony or systemd-timesyncd on every machine")
		}
		all = append(all, f.all...)
	}
	return all
}
