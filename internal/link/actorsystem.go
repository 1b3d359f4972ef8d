package link

import (
	"log/slog"
	"reflect"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/eventstream"
	"github.com/asynkron/protoactor-go/extensions"
	cmap "github.com/orcaman/concurrent-map"
)

// newActorSystem is protoactor's constructor without the 32,768 maps of its registry. They
// take 2.9 MB and 6 ms, which is a third of a worker's start, and one bucket of 32 is plenty.
//
// The logger is the only part that needs a field which is not exported. A program may be built
// with a later protoactor, so a system that has other fields than those known here is left to the constructor.
func newActorSystem(config *actor.Config) *actor.ActorSystem {
	const knownFields = 10
	s := &actor.ActorSystem{Config: config, ID: "muster", EventStream: eventstream.NewEventStream(), Extensions: extensions.NewExtensions()}
	fields := reflect.ValueOf(s).Elem()
	logger := fields.FieldByName("logger")
	if fields.NumField() != knownFields || !logger.IsValid() || logger.Type() != reflect.TypeFor[*slog.Logger]() {
		return actor.NewActorSystemWithConfig(config)
	}
	*(**slog.Logger)(logger.Addr().UnsafePointer()) = config.LoggerFactory(s)
	s.ProcessRegistry = &actor.ProcessRegistryValue{ActorSystem: s, Address: "nonhost", LocalPIDs: &actor.SliceMap{LocalPIDs: []cmap.ConcurrentMap{cmap.New()}}}
	s.Root, s.Guardians, s.DeadLetter = actor.NewRootContext(s, actor.EmptyMessageHeader), actor.NewGuardians(s), actor.NewDeadLetter(s)
	actor.SubscribeSupervision(s)
	s.Extensions.Register(actor.NewMetrics(s, config.MetricsProvider))
	s.ProcessRegistry.Add(actor.NewEventStreamProcess(s), "eventstream")
	return s
}
