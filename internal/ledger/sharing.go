package ledger

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb"
)

// Most of a large state is bundles, and most bundles are like others. Records
// that are replaced rather than changed can be shared, which no reader can tell.

// A pool holds some recent records, by their encoding.
type pool[M proto.Message] map[string]M

// share returns an equal record that the pool has, or else this one.
func (p pool[M]) share(record M) M {
	const most = 1024
	key, err := proto.MarshalOptions{Deterministic: true}.Marshal(record)
	if err != nil {
		return record
	}
	if known, found := p[string(key)]; found {
		return known
	}
	if len(p) >= most {
		clear(p)
	}
	p[string(key)] = record
	return record
}

// shareRequest has the bundles of a request that the state is about to keep share their records with others.
func (s *State) shareRequest(request *pb.Request) {
	bundles := request.GetBundles()
	for i, bundle := range bundles {
		if i > 0 && maps.Equal(bundle.Resources, bundles[i-1].Resources) && maps.Equal(bundle.Selector, bundles[i-1].Selector) {
			bundles[i] = bundles[i-1]
		} else {
			bundles[i] = s.shapes.share(bundle)
		}
	}
}

// shareWiring has a node that the state is about to keep share its wiring with those that are wired alike.
func (s *State) shareWiring(node *pb.Node) {
	if node.Wiring != nil {
		node.Wiring = s.wirings.share(node.Wiring)
	}
}

// shareBundles has neighbours in the same place share a record. None of them may be in the state yet.
func (s *State) shareBundles(bundles []*pb.Bundle) {
	for i, bundle := range bundles {
		if bundle.Node = s.nodeName(bundle.Node); i > 0 && bundle.Node == bundles[i-1].Node && proto.Equal(bundle, bundles[i-1]) {
			bundles[i] = bundles[i-1]
		}
	}
}

// nodeName returns the one copy of a name.
func (s *State) nodeName(name string) string { return cmp.Or(s.Nodes[name].GetName(), name) }

// frozen returns a copy of a group that later entries leave alone, for reading only.
// It names each field, since a list copies every group under the lock, and reflection is slower.
func frozen(g *pb.Group) *pb.Group {
	twin := &pb.Group{
		Id: g.Id, Request: g.Request, Owner: g.Owner, Job: g.Job, State: g.State, Age: g.Age, CreatedUnixNano: g.CreatedUnixNano,
		Bundles: g.Bundles, Roles: slices.Clone(g.Roles), Cause: g.Cause, LogNodes: g.LogNodes, PreemptedBy: g.PreemptedBy,
		Requeueing: g.Requeueing, Preemption: g.Preemption, Revision: g.Revision, Resizes: g.Resizes,
	}
	for i, r := range g.Roles {
		twin.Roles[i] = &pb.Role{
			Spec: r.Spec, Gated: r.Gated, Stopping: r.Stopping, Instances: slices.Clone(r.Instances),
			Retiring: r.Retiring, Spare: r.Spare, RetiredGeneration: r.RetiredGeneration, NeedsAll: r.NeedsAll,
		}
	}
	return twin
}
