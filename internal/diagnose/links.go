package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/wording"
)

const (
	// A pair is slow with less than slowShare of the usual bandwidth, or with lateFactor times the usual latency and lateBy seconds more.
	slowShare          = 0.5
	lateFactor, lateBy = 5, 1e-3
)

// A norm is what is usual for one back end.
type norm struct{ bandwidth, latency float64 }

func (n norm) narrow(p Pair) bool { return p.Bandwidth < slowShare*n.bandwidth }
func (n norm) late(p Pair) bool   { return p.Latency > max(lateFactor*n.latency, n.latency+lateBy) }

// byBackend groups the pairs that were measured.
func byBackend(pairs []Pair) (names []string, groups map[string][]Pair) {
	groups = map[string][]Pair{}
	for _, p := range pairs {
		if p.Error == "" {
			if groups[p.Backend] = append(groups[p.Backend], p); len(groups[p.Backend]) == 1 {
				names = append(names, p.Backend)
			}
		}
	}
	return names, groups
}

// normOf takes medians. Among three nodes a slow one has most of the pairs, so there it takes the better quartiles.
func normOf(pairs []Pair) norm {
	var bandwidths, latencies []float64
	for _, p := range pairs {
		bandwidths, latencies = append(bandwidths, p.Bandwidth), append(latencies, p.Latency)
	}
	slices.Sort(bandwidths)
	slices.Sort(latencies)
	rank := len(pairs) / 2
	if len(pairs) <= 6 {
		rank = len(pairs) * 3 / 4
	}
	return norm{bandwidths[rank], latencies[len(pairs)-1-rank]}
}

// markSlow compares each pair with those of the same back end.
func markSlow(pairs []Pair) map[string]norm {
	norms := map[string]norm{}
	_, groups := byBackend(pairs)
	for name, group := range groups {
		norms[name] = normOf(group)
	}
	for i, p := range pairs {
		pairs[i].Slow = p.Error == "" && (norms[p.Backend].narrow(p) || norms[p.Backend].late(p))
	}
	return norms
}

// A culprit is a node or a link, and the bad pairs that it explains.
type culprit struct {
	nodes []string
	// subject is such as "all links to b".
	subject string
	pairs   []Pair
}

// blame explains the bad pairs by a node if all of its links, or all in one direction, are bad, and else by their links.
func blame(pairs []Pair, bad func(Pair) bool) (culprits []culprit) {
	left := slices.DeleteFunc(slices.Clone(pairs), func(p Pair) bool { return !bad(p) })
	take := func(nodes []string, subject string, has func(Pair) bool) {
		c := culprit{nodes: nodes, subject: subject, pairs: slices.DeleteFunc(slices.Clone(left), func(p Pair) bool { return !has(p) })}
		if left = slices.DeleteFunc(left, has); len(c.pairs) > 0 {
			culprits = append(culprits, c)
		}
	}
	type tally struct{ sent, received, badSent, badReceived int }
	var nodes []string
	tallies := map[string]*tally{}
	for _, p := range pairs {
		for _, node := range []string{p.From, p.To} {
			if tallies[node] == nil {
				tallies[node], nodes = &tally{}, append(nodes, node)
			}
		}
		tallies[p.From].sent++
		if tallies[p.To].received++; bad(p) {
			tallies[p.From].badSent++
			tallies[p.To].badReceived++
		}
	}
	if slices.Sort(nodes); len(left) == len(pairs) && len(nodes) > 2 {
		take(nodes, "all links", bad)
	}
	sends := func(t *tally) bool { return t.sent > 1 && t.badSent == t.sent }
	receives := func(t *tally) bool { return t.received > 1 && t.badReceived == t.received }
	for _, node := range nodes {
		if t := tallies[node]; sends(t) && receives(t) {
			take([]string{node}, "all links of "+node, func(p Pair) bool { return p.From == node || p.To == node })
		}
	}
	for _, node := range nodes {
		if sends(tallies[node]) {
			take([]string{node}, "all links from "+node, func(p Pair) bool { return p.From == node })
		} else if receives(tallies[node]) {
			take([]string{node}, "all links to "+node, func(p Pair) bool { return p.To == node })
		}
	}
	for len(left) > 0 {
		a, b := left[0].From, left[0].To
		subject := fmt.Sprintf("the link from %s to %s", a, b)
		if slices.ContainsFunc(left, func(p Pair) bool { return p.From == b && p.To == a }) {
			subject = fmt.Sprintf("the link between %s and %s", min(a, b), max(a, b))
		}
		take([]string{a, b}, subject, func(p Pair) bool { return p.From == a && p.To == b || p.From == b && p.To == a })
	}
	return culprits
}

// judgePairs marks the slow pairs, and finds what is behind those that are slow, failed or fell back.
func judgePairs(pairs []Pair) (all []Finding) {
	add := func(level Level, check string, c culprit, seen, advice string) {
		all = append(all, Finding{level, check, c.nodes, c.subject + ": " + seen, advice})
	}
	for _, c := range blame(pairs, func(p Pair) bool { return p.Error != "" }) {
		add(Fail, "link", c, c.pairs[0].Error, "check the firewall, and the nodes' --data-interface and --worker-ports; `muster doctor` with their names tries the ports")
	}
	norms := markSlow(pairs)
	names, groups := byBackend(pairs)
	for _, c := range blame(slices.Concat(groups["tcp"], groups["rdma"]), func(p Pair) bool { return fallback(p) != "" }) {
		seen, advice := splitCure(fallback(c.pairs[0]), "see what `muster doctor` says of these nodes")
		add(Warn, "backend", c, "tcp in place of rdma: "+seen, advice)
	}
	for _, name := range names {
		usual, group := norms[name], groups[name]
		for _, c := range blame(group, usual.narrow) {
			add(Warn, "bandwidth", c, fmt.Sprintf("%s over %s, where %s is usual", Rate(normOf(c.pairs).bandwidth), name, Rate(usual.bandwidth)), slowAdvice(c))
		}
		for _, c := range blame(group, func(p Pair) bool { return usual.late(p) && !usual.narrow(p) }) {
			add(Warn, "latency", c, fmt.Sprintf("%s over %s, where %s is usual", Delay(normOf(c.pairs).latency), name, Delay(usual.latency)), slowAdvice(c))
		}
		if !slices.ContainsFunc(group, func(p Pair) bool { return p.Slow }) {
			all = append(all, Finding{OK, "bandwidth", nil,
				fmt.Sprintf("%s over %s, at about %s and %s; none stands out", wording.Count(len(group), "pair"), name, Rate(usual.bandwidth), Delay(usual.latency)), ""})
		}
	}
	return all
}

func slowAdvice(c culprit) string {
	if len(c.nodes) == 1 {
		return "check that node's cable, its port's speed (`ethtool`, `ibstat`), its --data-interface, and what else runs on it"
	}
	return "check the switches, routes and MTU between the two, and what other traffic they carry"
}

// fallback returns why a pair with an RDMA device does not use it, or "".
func fallback(p Pair) string {
	for _, note := range p.Notes {
		if why, found := strings.CutPrefix(note, "rdma is not used: "); found && p.hasNIC {
			// The reader speaks, so its peer is the sender.
			if why, found = strings.CutPrefix(why, "at the peer: "); found {
				return "on " + p.From + ", " + why
			}
			return "on " + p.To + ", " + why
		}
	}
	return ""
}

// Rate is a bandwidth in powers of ten, as transfers report theirs.
func Rate(bytesPerSecond float64) string {
	if bytesPerSecond < 999.5e6 {
		return fmt.Sprintf("%.3g MB/s", bytesPerSecond/1e6)
	}
	return fmt.Sprintf("%.3g GB/s", bytesPerSecond/1e9)
}

// Delay is a latency.
func Delay(seconds float64) string {
	if seconds < 999.5e-6 {
		return fmt.Sprintf("%.0f µs", seconds*1e6)
	}
	return fmt.Sprintf("%.1f ms", seconds*1e3)
}
