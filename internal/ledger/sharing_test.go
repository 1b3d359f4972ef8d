package ledger

import (
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster/muster/internal/pb"
)

// filled sets each field of a record to something other than its default.
func filled[M proto.Message](record M) M {
	m := record.ProtoReflect()
	scalars := map[protoreflect.Kind]any{
		protoreflect.BoolKind: true, protoreflect.StringKind: "x", protoreflect.EnumKind: protoreflect.EnumNumber(1),
		protoreflect.Int64Kind: int64(1), protoreflect.Uint32Kind: uint32(1), protoreflect.Uint64Kind: uint64(1),
	}
	for fields, i := m.Descriptor().Fields(), 0; i < fields.Len(); i++ {
		switch field := fields.Get(i); {
		case field.IsList():
			list := m.Mutable(field).List()
			list.Append(list.NewElement())
		case field.Message() != nil:
			m.Mutable(field)
		default:
			m.Set(field, protoreflect.ValueOf(scalars[field.Kind()]))
		}
	}
	return record
}

// A field that the copy lacked would be missing from every snapshot.
func TestFrozenGroupHasEveryField(t *testing.T) {
	group := filled(&pb.Group{})
	filled(group.Roles[0])
	if twin := frozen(group); !proto.Equal(twin, group) {
		t.Errorf("the copy is\n%v\nwant\n%v", twin, group)
	}
}

func TestNodesThatAreWiredAlikeShareOneRecord(t *testing.T) {
	wired := func(name, link string) *pb.Entry {
		entry := join(name, 1, 2)
		entry.GetJoinNode().Node.Wiring = &pb.Wiring{Matrix: []string{"X " + link, link + " X"}}
		return entry
	}
	l := logOf(t, wired("a", "NV4"), wired("b", "SYS"), wired("c", "NV4"))
	for name, s := range map[string]*State{"live": l.State, "restored": must(Restore(must(l.Snapshot())))} {
		if a, b, c := s.Nodes["a"].Wiring, s.Nodes["b"].Wiring, s.Nodes["c"].Wiring; a != c || proto.Equal(a, b) {
			t.Errorf("%s: a has %p (%[2]v), b %p (%[3]v) and c %p (%[4]v)", name, a, b, c)
		}
	}
}
