package ledger

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster/muster/internal/pb"
)

// Most of a large state is bundles, and most bundles are like others. Records
// that are replaced rather than changed can be shared, which no reader can tell.

// maxShapes bounds how many different bundles are remembered for sharing.
const maxShapes = 1024

// shareRequest has the bundles of a request that the state is about to keep share their records with others.
func (s *State) shareRequest(request *pb.Request) {
	bundles := request.GetBundles()
	for i, bundle := range bundles {
		if i > 0 && maps.Equal(bundle.Resources, bundles[i-1].Resources) && maps.Equal(bundle.Selector, bundles[i-1].Selector) {
			bundles[i] = bundles[i-1]
		} else if key, err := (proto.MarshalOptions{Deterministic: true}).Marshal(bundle); err == nil {
			if len(s.shapes) >= maxShapes {
				clear(s.shapes)
			}
			bundles[i] = cmp.Or(s.shapes[string(key)], bundle)
			s.shapes[string(key)] = bundles[i]
		}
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
func frozen(group *pb.Group) *pb.Group {
	group = shallow(group)
	group.LogNodes, group.Roles = slices.Clone(group.LogNodes), slices.Clone(group.Roles)
	for i, role := range group.Roles {
		group.Roles[i] = shallow(role)
		group.Roles[i].Instances = slices.Clone(role.Instances)
	}
	return group
}

func shallow[M proto.Message](record M) M {
	twin := record.ProtoReflect().New()
	record.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		twin.Set(field, value)
		return true
	})
	return twin.Interface().(M)
}
