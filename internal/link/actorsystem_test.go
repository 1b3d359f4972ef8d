package link

import (
	"reflect"
	"testing"

	"github.com/asynkron/protoactor-go/actor"
)

// This fails when a new protoactor has changed what newActorSystem stands in for.
func TestTheActorSystemIsProtoactorsWithOneBucket(t *testing.T) {
	ours := newSystem(t).ActorSystem
	theirs := actor.NewActorSystemWithConfig(ours.Config)
	if n := len(ours.ProcessRegistry.LocalPIDs.LocalPIDs); n != 1 || ours.Address() != theirs.Address() {
		t.Errorf("it has %d buckets, and the address %q", n, ours.Address())
	}
	for field, value := range reflect.ValueOf(ours).Elem().Fields() {
		if value.IsZero() && field.Name != "stopper" { // That is for Shutdown, which stops no actor and is not used.
			t.Errorf("%s is not set", field.Name)
		}
	}
	for _, id := range theirs.ProcessRegistry.LocalPIDs.GetBucket("deadletter").Keys() {
		if _, found := ours.ProcessRegistry.GetLocal(id); !found {
			t.Errorf("%s is not registered", id)
		}
	}
}
