//go:build linux

package main

// A unit turns a cost into what is printed.
type unit struct {
	name string
	of   func(cost float64) float64
}

var (
	milliseconds = unit{"ms", func(seconds float64) float64 { return seconds * 1e3 }}
	mebibytes    = unit{"MiB", func(bytes float64) float64 { return bytes / (1 << 20) }}
	gigabytes    = perSecond("GB/s")
)

func perSecond(name string) unit {
	return unit{name, func(seconds float64) float64 { return 1 / seconds }}
}

// A line is one of Muster's contenders beside one peer. Its JSON form is a row of the file that -out names.
type line struct {
	Name   string  `json:"name"`
	Muster float64 `json:"muster"`
	// Peer and Ratio are null if the peer did not run. Reason says why any peer did not.
	Peer     *float64 `json:"peer"`
	PeerName string   `json:"peer_name"`
	Unit     string   `json:"unit"`
	// Ratio is that of the two medians. Above 1, Muster is better.
	Ratio *float64 `json:"ratio"`
	// RatioSpread is the least and the greatest ratio within one round.
	RatioSpread []float64 `json:"ratio_spread,omitempty"`
	Reason      string    `json:"reason,omitempty"`
	// From is the row that the figures are from, if not this one.
	From    string  `json:"from,omitempty"`
	Floor   float64 `json:"floor,omitempty"`
	Goal    float64 `json:"goal,omitempty"`
	Ceiling float64 `json:"ceiling,omitempty"`
	Ours    detail  `json:"muster_detail"`
	Theirs  detail  `json:"peer_detail,omitzero"`
}

// A detail is what is known of one side beside its median.
type detail struct {
	Samples int       `json:"samples"`
	Spread  []float64 `json:"spread"`
	P99     float64   `json:"p99_ms,omitempty"`
	CPU     float64   `json:"cpu_seconds_per_gb,omitempty"`
}

func summarize(o *outcome, u unit) (median float64, d detail) {
	costs := o.costs()
	d = detail{Samples: len(costs), Spread: costs.each(func(_ int, cost float64) float64 { return u.of(cost) }).spread()}
	var latencies series
	for _, s := range o.samples {
		latencies = append(latencies, s.latencies...)
		d.CPU += s.cpu / float64(len(costs)) // A mean, since the clock behind it is coarse.
	}
	if len(latencies) > 0 {
		d.P99 = milliseconds.of(latencies.p99())
	}
	return u.of(costs.median()), d
}

// compare takes a nil peer where there is none.
func compare(name string, u unit, ours, peer *outcome) line {
	l := line{Name: name, Unit: u.name}
	if l.Muster, l.Ours = summarize(ours, u); peer == nil {
		return l
	}
	if l.PeerName = peer.name; peer.err != nil {
		l.Reason = peer.err.Error()
		return l
	}
	median, d := summarize(peer, u)
	l.Peer, l.Theirs, l.Ratio = &median, d, new(peer.costs().median()/ours.costs().median())
	l.RatioSpread = peer.costs().each(func(round int, cost float64) float64 { return cost / ours.samples[round].cost }).spread()
	return l
}

// missed reports whether the line is known to fall short of its floor, or to be over its ceiling.
func (l line) missed() bool {
	return l.Ratio != nil && *l.Ratio < l.Floor || l.Ceiling > 0 && l.Muster > l.Ceiling
}
