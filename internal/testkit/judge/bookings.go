package judge

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/muster/muster/client"
	"github.com/muster/muster/placement"
)

// slack forgives floating point, and is well below the smallest amount.
const slack = 1e-6

// A stock is one resource of a node, or one device.
type stock struct {
	node, resource string
	device         int
}

// wholeNode is the device of a stock that is no single device.
const wholeNode = -1

func (s stock) String() string {
	if s.device == wholeNode {
		return fmt.Sprintf("%s of node %s", s.resource, s.node)
	}
	return fmt.Sprintf("%s %d of node %s", s.resource, s.device, s.node)
}

type booking struct {
	amount  float64
	holders []string
}

// book adds up what groups hold, with none of the ledger's own code.
func book(groups []client.GroupInfo) map[stock]booking {
	booked := map[stock]booking{}
	for _, g := range groups {
		for _, b := range g.Bundles {
			add := func(s stock, amount float64) {
				steps := math.Floor(amount*1e4+slack) / 1e4
				if s.resource == placement.Memory {
					steps = math.Floor(amount)
				}
				booked[s] = booking{booked[s].amount + steps, append(booked[s].holders, fmt.Sprintf("bundle %d of %s", b.Index, title(g)))}
			}
			if b.Node == "" {
				continue
			}
			for resource, amount := range b.Resources {
				add(stock{b.Node, resource, wholeNode}, amount)
			}
			for _, device := range b.GPUs {
				kind := cmp.Or(b.Accelerator, placement.GPU)
				add(stock{b.Node, kind, device}, min(b.Resources[kind], 1))
			}
		}
	}
	return booked
}

func (f *findings) checkBookings(v View) {
	before, after := book(v.Before), book(v.Groups)
	nodes := map[string]client.NodeInfo{}
	for _, node := range v.Nodes {
		if nodes[node.Name] = node; node.State != client.NodeDead {
			f.checkAvailable(node, before, after)
		}
	}
	for _, s := range slices.SortedFunc(maps.Keys(after), func(a, b stock) int { return cmp.Compare(a.String(), b.String()) }) {
		b := after[s]
		node, known := nodes[s.node]
		switch {
		case s.device != wholeNode && b.amount > 1+slack:
			f.breakf("%v is booked %.4f times over, by %q", s, b.amount, b.holders)
		case !known || node.State == client.NodeDead:
			f.doubtf("node "+s.node, "is not alive, but holds %q", b.holders)
		case s.device == wholeNode && b.amount > node.Resources[s.resource]+slack:
			f.breakf("%v is %v, but %.4f is booked, by %q", s, node.Resources[s.resource], b.amount, b.holders)
		case s.resource == placement.GPU && s.device != wholeNode &&
			!slices.ContainsFunc(node.GPUs, func(gpu client.GPUInfo) bool { return gpu.Index == s.device }):
			f.breakf("there is no %v, but it is booked by %q", s, b.holders)
		}
	}
}

// checkAvailable compares what a node is said to have free with what the groups left, just before or just after.
func (f *findings) checkAvailable(node client.NodeInfo, before, after map[stock]booking) {
	compare := func(s stock, capacity, available float64) {
		if left := capacity - after[s].amount; math.Abs(left-available) > slack && math.Abs(capacity-before[s].amount-available) > slack {
			f.doubtf(s.String(), "has %v available, but its holders %q leave %.4f", available, after[s].holders, left)
		}
	}
	sound := true
	for _, gpu := range node.GPUs {
		if s := (stock{node.Name, placement.GPU, gpu.Index}); gpu.Fault == "" {
			compare(s, 1, gpu.Available)
		} else if sound = false; gpu.Available != 0 {
			f.breakf("%v has failed, but is available", s)
		}
	}
	for resource, capacity := range node.Resources {
		if sound || resource != placement.GPU {
			compare(stock{node.Name, resource, wholeNode}, capacity, node.Available[resource])
		}
	}
}
