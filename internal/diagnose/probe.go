package diagnose

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/machine/exam"
	"github.com/muster/muster/internal/mux"
)

const (
	// retries is how many more times a pair that seems slow is measured.
	retries = 2
	// maxFailures ends a probe, since behind a firewall each pair takes a whole time-out.
	maxFailures = 32
)

// A Probe measures links.
type Probe struct {
	Dialer mux.Dialer
	// Backend, Size and GPU are as in exam.Request.
	Backend string
	Size    int64
	GPU     *int
	// Pairs is the most that are measured, and at least 2.
	Pairs int
	// Timeout bounds the opening of an endpoint, and each measurement.
	Timeout time.Duration
	// Progress is told how many pairs are done.
	Progress func(done, total int)
}

// A Matrix is the outcome of a probe.
type Matrix struct {
	// Nodes are those that took part.
	Nodes    []string  `json:"nodes"`
	Pairs    []Pair    `json:"pairs"`
	Findings []Finding `json:"findings"`
}

// A Pair is the measurement of bytes that go from one node to another, which reads them.
type Pair struct {
	From    string `json:"from"`
	To      string `json:"to"`
	Backend string `json:"backend,omitempty"`
	// Latency is a round trip, and Bytes the size of the reads that gave Bandwidth.
	Latency   float64  `json:"latency_seconds,omitempty"`
	Bandwidth float64  `json:"bytes_per_second,omitempty"`
	Bytes     int64    `json:"bytes,omitempty"`
	Slow      bool     `json:"slow"`
	Notes     []string `json:"notes,omitempty"`
	Error     string   `json:"error,omitempty"`
	// hasNIC says that either end has an RDMA device.
	hasNIC bool
}

// A station is a node's examiner, with an endpoint open. It has no session once it has dropped out.
type station struct {
	findings
	session *session
	offer   exam.Offer
}

func (s *station) drop(err error) {
	seen, advice := splitCure(err.Error(), "see what `muster doctor` says of it")
	s.add(Fail, "node", "not probed: "+seen, advice)
	if s.session != nil {
		s.session.close()
	}
	s.session = nil
}

// Run measures one pair at a time, so that none disturbs another, even through a switch.
func (p Probe) Run(ctx context.Context, nodes []client.NodeInfo) Matrix {
	m := Matrix{Nodes: []string{}}
	chosen := sample(nodes, p.Pairs)
	stations := p.open(ctx, chosen)
	ready := map[string]*station{}
	for _, s := range stations {
		if s.session != nil {
			defer s.session.close()
			ready[s.node], m.Nodes = s, append(m.Nodes, s.node)
		}
	}
	planned := pairUp(m.Nodes, p.Pairs)
	var found []Finding
	m.Pairs, found = p.measureAll(planned, func(pair Pair) (Pair, bool) { return p.measure(ctx, ready[pair.From], ready[pair.To]) })
	if all := len(nodes) * (len(nodes) - 1); all > p.Pairs {
		found = append(found, Finding{Note, "link", nil, fmt.Sprintf("a sample: %d of %d pairs, on %d of %d nodes", len(planned), all, len(chosen), len(nodes)),
			fmt.Sprintf("name nodes, or raise --pairs: %d takes in every node", max(2*len(nodes), p.Pairs))})
	}
	for _, s := range stations {
		found = append(found, s.all...)
	}
	m.Findings = fold(found)
	return m
}

// measureAll measures the pairs in turn, and those that seem slow again, and judges the best that each has done.
func (p Probe) measureAll(planned []Pair, measure func(Pair) (_ Pair, tried bool)) (pairs []Pair, found []Finding) {
	pairs, failures := []Pair{}, 0
	for i, pair := range planned {
		if p.Progress(i, len(planned)); failures == maxFailures {
			found = append(found, Finding{Note, "link", nil, fmt.Sprintf("%d pairs failed, so %d were not tried", failures, len(planned)-i), "mend those, and probe again"})
			break
		}
		if pair, tried := measure(pair); tried {
			if pairs = append(pairs, pair); pair.Error != "" {
				failures++
			}
		}
	}
	for range retries {
		markSlow(pairs)
		for i, pair := range pairs {
			if !pair.Slow {
				continue
			}
			if again, _ := measure(pair); again.Backend == pair.Backend {
				if pairs[i].Latency = min(pair.Latency, again.Latency); again.Bandwidth > pair.Bandwidth {
					pairs[i].Bandwidth, pairs[i].Bytes = again.Bandwidth, again.Bytes
				}
			}
		}
	}
	slices.SortFunc(pairs, func(a, b Pair) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) })
	return pairs, append(found, judgePairs(pairs)...)
}

// open gives the endpoints a key of their own, so that they are of no use to any worker.
func (p Probe) open(ctx context.Context, nodes []client.NodeInfo) []*station {
	request := exam.Request{Step: exam.Open, Key: []byte(rand.Text() + rand.Text()), Backend: p.Backend, Size: p.Size, GPU: p.GPU}
	stations := make([]*station, len(nodes))
	forEach(nodes, func(i int, node client.NodeInfo) {
		s := &station{findings: findings{node: node.Name}}
		stations[i] = s
		var reply exam.Reply
		var err error
		if node.State == client.NodeDead {
			err = errors.New("it is dead")
		} else if s.session, err = remoteSession(ctx, p.Dialer, node.Address, true); err == nil {
			reply, err = s.session.ask(ctx, p.Timeout, request)
		}
		if err != nil {
			s.drop(err)
		} else {
			s.offer = *cmp.Or(reply.Offer, &exam.Offer{})
		}
	})
	return stations
}

func (p Probe) measure(ctx context.Context, from, to *station) (pair Pair, tried bool) {
	if from.session == nil || to.session == nil {
		return pair, false
	}
	pair = Pair{From: from.node, To: to.node, hasNIC: from.offer.HasNIC || to.offer.HasNIC}
	reply, err := to.session.ask(ctx, p.Timeout, exam.Request{Step: exam.Measure, Source: &from.offer})
	if m := reply.Measurement; m != nil {
		pair.Backend, pair.Notes, pair.Latency = m.Backend, m.Notes, m.Latency.Seconds()
		pair.Bytes, pair.Bandwidth = m.Bytes, float64(m.Bytes)/max(m.Duration, 1).Seconds()
		return pair, true
	}
	if _, alive := errors.AsType[stepError](err); !alive {
		to.drop(fmt.Errorf("it dropped out while it read from %s: %w", from.node, err))
		return pair, false
	}
	// Without the peer's name and address, the failures of many pairs are alike.
	pair.Error = strings.TrimPrefix(strings.NewReplacer(from.offer.Name+" ("+from.offer.HostPort+"): ", "", " "+from.offer.HostPort, "").Replace(err.Error()), "link: ")
	return pair, true
}

// sample returns, in their order, as many nodes as can each have two pairs.
func sample(nodes []client.NodeInfo, pairs int) []client.NodeInfo {
	most := max(2, pairs/2)
	if len(nodes) <= most {
		return nodes
	}
	var chosen []client.NodeInfo
	for _, i := range slices.Sorted(slices.Values(mathrand.Perm(len(nodes))[:most])) {
		chosen = append(chosen, nodes[i])
	}
	return chosen
}

// pairUp has each node send to the next, and to others spread over the list: to all, if most allows.
func pairUp(nodes []string, most int) (pairs []Pair) {
	n := len(nodes)
	each := min(n-1, most/max(n, 1))
	for j := range each { // Nodes take turns, so that a probe that ends early has seen them all.
		for i, from := range nodes {
			pairs = append(pairs, Pair{From: from, To: nodes[(i+1+j*(n-1)/each)%n]})
		}
	}
	return pairs
}
