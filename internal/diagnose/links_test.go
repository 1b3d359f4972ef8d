package diagnose

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/client"
)

// measured returns all pairs of nodes named by letters, at 10 GB/s and 50 µs with a quarter of noise. Those listed, as "ab ba", are then changed.
func measured(nodes string, seed uint64, listed string, change func(*Pair)) []Pair {
	random := rand.New(rand.NewPCG(seed, 0))
	pairs := pairUp(strings.Split(nodes, ""), 1000)
	for i := range pairs {
		p := &pairs[i]
		p.Backend, p.Bandwidth, p.Latency = "tcp", 10e9*(0.75+random.Float64()/2), 50e-6*(0.5+4*random.Float64())
		if slices.Contains(strings.Fields(listed), p.From+p.To) {
			change(p)
		}
	}
	return pairs
}

func TestMatricesAreJudged(t *testing.T) {
	slow := func(p *Pair) { p.Bandwidth = 1e9 }
	fellBack := func(p *Pair) {
		p.hasNIC, p.Notes = true, []string{"shm is not used: x", "rdma is not used: port is down: check its cable"}
		if p.From == "c" {
			p.Notes[1] = strings.Replace(p.Notes[1], ": ", ": at the peer: ", 1)
		}
	}
	for _, c := range []struct {
		nodes, listed string
		change        func(*Pair)
		want          []string
	}{
		{"ab", "", nil, nil},
		{"abc", "", nil, nil},
		{"abcdefgh", "", nil, nil},
		{"abcd", "ab ba", func(p *Pair) { p.Backend, p.Bandwidth = "shm", 100e9 }, nil},
		{"abcd", "ab ba", func(p *Pair) { p.Bandwidth = 100e9 }, nil},
		{"abcd", "ab", func(p *Pair) { p.Notes = []string{"rdma is not used: no RDMA device"} }, nil},
		{"ab", "ba", slow, []string{`WARN bandwidth \[a b\] the link from b to a: 1 GB/s over tcp`}},
		{"abc", "ac ca", slow, []string{`WARN bandwidth \[a c\] the link between a and c`}},
		{"abc", "ab ba bc cb", slow, []string{`WARN bandwidth \[b\] all links of b`}},
		{"abcd", "ad da bd db cd dc", slow, []string{`WARN bandwidth \[d\] all links of d`}},
		{"abcde", "ba ca da ea cd", slow, []string{`WARN bandwidth \[c d\] the link from c to d`, `WARN bandwidth \[a\] all links to a`}},
		{"abcd", "bc cb", func(p *Pair) { p.Latency = 0.02 }, []string{`WARN latency \[b c\] the link between b and c: 20.0 ms`}},
		{"abc", "ca cb", func(p *Pair) { *p = Pair{From: p.From, To: p.To, Error: "refused"} }, []string{`FAIL link \[c\] all links from c: refused`}},
		{"abc", "ab ac ba bc ca cb", func(p *Pair) { p.Error = "refused" }, []string{`FAIL link \[a b c\] all links: refused`}},
		{"abc", "ca cb ac bc", fellBack, []string{`WARN backend \[c\] all links of c: tcp in place of rdma: on c, port is down -> check its cable`}},
	} {
		t.Run(c.nodes+" "+c.listed, func(t *testing.T) {
			for seed := uint64(0); seed < 100 && !t.Failed(); seed++ {
				pairs := measured(c.nodes, seed, c.listed, c.change)
				expect(t, judgePairs(pairs), c.want...)
				for _, p := range pairs {
					if p.Slow != (p.Bandwidth == 1e9 || p.Latency == 0.02) {
						t.Errorf("%+v is marked wrongly", p)
					}
				}
			}
		})
	}
}

func TestSamplesAreBoundedAndEven(t *testing.T) {
	for _, c := range []struct{ nodes, most, wantNodes, wantPairs int }{{2, 2, 2, 2}, {16, 240, 16, 240}, {17, 240, 17, 238}, {100, 240, 100, 200}, {1000, 240, 120, 240}, {1000, 2000, 1000, 2000}} {
		var nodes []client.NodeInfo
		for i := range c.nodes {
			nodes = append(nodes, client.NodeInfo{Name: fmt.Sprint(i)})
		}
		var names []string
		for _, node := range sample(nodes, c.most) {
			names = append(names, node.Name)
		}
		distinct, received := map[[2]string]bool{}, map[string]int{}
		for _, p := range pairUp(names, c.most) {
			if p.From != p.To {
				distinct[[2]string{p.From, p.To}] = true
				received[p.To]++
			}
		}
		if len(names) != c.wantNodes || len(distinct) != c.wantPairs || slices.ContainsFunc(names, func(name string) bool { return received[name] != c.wantPairs/c.wantNodes }) {
			t.Errorf("%+v: %d pairs on %d nodes, which receive %v", c, len(distinct), len(names), received)
		}
	}
}

func TestOnlyAPairThatStaysSlowIsSlow(t *testing.T) {
	tries := map[string]int{}
	_, found := Probe{Progress: func(int, int) {}}.measureAll(pairUp(strings.Split("abcd", ""), 12), func(p Pair) (Pair, bool) {
		name := p.From + p.To
		p.Backend, p.Bandwidth = "tcp", 10e9
		if tries[name]++; name == "ab" || name == "cd" && tries[name] <= retries {
			p.Bandwidth = 1e9
		}
		return p, true
	})
	expect(t, found, `WARN bandwidth \[a b\]`)
}

func TestAProbeBehindAFirewallGivesUp(t *testing.T) {
	pairs, found := Probe{Progress: func(int, int) {}}.measureAll(pairUp(strings.Split("abcdefgh", ""), 240), func(p Pair) (Pair, bool) {
		p.Error = "no answer"
		return p, true
	})
	if expect(t, found, "NOTE link .*32 pairs failed, so 24 were not tried", `FAIL link \[a b c d e f g h\] all links: no answer`); len(pairs) != maxFailures {
		t.Errorf("%d pairs were tried", len(pairs))
	}
}
