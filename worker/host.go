package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/internal/attach"
	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/link/calls"
	"github.com/muster/muster/internal/machine/ports"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/observe/logging"
	"github.com/muster/muster/internal/pb"
)

// A Constructor sets up an actor; see [Handle]. Its context lasts as long as the actor. An error fails the actor.
type Constructor func(ctx context.Context, w *Worker) error

// kinds holds each Constructor by its kind.
var kinds sync.Map

// errUnknownKind is a failure that no restart would mend.
var errUnknownKind = errors.New("call worker.Register for it before worker.Main")

func init() {
	attach.HostActor = host
}

// Register makes a kind of actor known to this program, for client.Group.Spawn. Call it
// before [Main]. Registering a kind again replaces its constructor.
func Register(kind string, construct Constructor) { kinds.Store(kind, construct) }

// Main returns at once, unless a node has started this process to host an actor.
// Then it serves that actor until it is stopped or fails, and exits the process.
// A hosting process gets no arguments, so call Main before reading flags.
func Main() {
	if os.Getenv(attach.ActorVariable) == "" {
		return
	}
	os.Unsetenv(attach.ActorVariable) // Its children are not to host the actor too.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	err := host(ctx, logging.Warnings())
	stop()
	if panicked, ok := errors.AsType[*calls.PanicError](err); ok {
		fmt.Fprintf(os.Stderr, "%v\n\n%s", err, panicked.Stack)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		os.Exit(0)
	}
	os.Exit(1)
}

// host runs the actor that the node has ordered, until ctx ends or the actor fails.
func host(ctx context.Context, log *zap.Logger) error {
	setting, hangUp, err := attach.From(ctx).Connect()
	if err != nil {
		return err
	}
	defer hangUp()
	w, err := Attach(attach.With(ctx, setting))
	if err != nil {
		return err
	}
	setting.LinkTimeout = cmp.Or(time.Duration(w.identity.LinkMs)*time.Millisecond, setting.LinkTimeout)
	if err = w.serve(ctx, setting, log); err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), setting.LinkTimeout)
		defer cancel()
		exit := &pb.Exit{Cause: calls.ValidText(err.Error()), Unstartable: errors.Is(err, errUnknownKind)}
		_ = setting.Announce(ctx, 0, exit) // Without it, the node still has the exit code and the last lines.
	}
	return err
}

func (w *Worker) serve(ctx context.Context, setting attach.Setting, log *zap.Logger) error {
	order := w.identity.Order
	construct, known := kinds.Load(order.Program.Actor)
	var deliver calls.Deliver
	if guest := setting.Guest; guest != nil {
		construct, deliver = Constructor(func(context.Context, *Worker) error { return guest.Failure }), guest.Deliver
	} else if !known {
		return fmt.Errorf("the program has no actor kind %q, only %q: %w", order.Program.Actor, sortedKeys(kinds.Range), errUnknownKind)
	}
	socket, err := ports.Listen(w.identity.ListenHost, w.ports())
	if err != nil {
		return fmt.Errorf("listen for calls: %w", err)
	}
	if setting.Listening != nil {
		setting.Listening(advertised(w.identity.AdvertiseHost, socket))
	}
	system := link.NewSystem(log, setting.LinkTimeout)
	defer system.Close()
	port := mux.Serve(socket, w.keys, log, mux.Link)
	defer port.Close()
	system.Serve(port.Listener(mux.Link))

	err = actors.RunWorker(ctx, system, contract.WorkerConfig{
		ID: order.Id, Mailbox: order.Program.Mailbox, Concurrency: order.Program.Concurrency,
		Construct: func(ctx context.Context) error { return construct.(Constructor)(ctx, w) },
		Handle: func(ctx context.Context, request *pb.Value) (*pb.Value, error) {
			return w.dispatch(attach.With(ctx, setting), request)
		},
		Deliver: deliver,
		Close:   w.Close,
		Ready:   func() error { return setting.Announce(ctx, portOf(socket), nil) },
	})
	flushing, cancel := context.WithTimeout(context.WithoutCancel(ctx), setting.LinkTimeout)
	defer cancel()
	system.Flush(flushing)
	return err
}
