package sglang

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl"
	"github.com/muster/muster/weights"
)

// LoadConfig describes one rank's part in a [Load]. It needs From, Ports, Rank and GPU.
type LoadConfig struct {
	From Instance
	// Ports has a free port on the instance's machine for each TP rank, where that rank will host a store.
	Ports []int
	// Rank is this TP rank, which gets the tensors of the instance's rank of that number.
	Rank *int
	// GPU is the CUDA index, in this process, of the GPU that has the tensors.
	GPU *int
	// Among is a group of the ranks that load, by TP rank. Through it they share rank 0's checksums, and
	// succeed or fail as one; a failure aborts it. Without it, the other ranks check and verify nothing
	// against the instance, and learn that rank 0 has failed only from their context or the Timeout.
	Among transport.Group
	// Address stands for this replica in the names of its groups, and is not listened on. The default is the
	// address from which this machine reaches the instance. Ranks on several machines need one Address, or Among.
	Address netip.Addr
	// After is the device work that still uses the tensors.
	After transport.After
	// SkipChecksums spares the instance from hashing its model, during which it serves
	// nothing. Neither the tensors' names nor their bytes are then checked.
	SkipChecksums bool
	// Library and Env are those of [nccl.Options]. NCCL's version must be the instance's.
	Library string
	Env     map[string]string
	// Timeout bounds the whole load. The default is 10 minutes.
	Timeout time.Duration
}

// Result describes a finished [Load].
type Result struct {
	// The embedded Result covers this rank's broadcasts.
	transport.Result
	// Version is the instance's weight_version. Only rank 0 learns it without Among.
	Version string
	// Verified reports that this rank's tensors have the instance's names and checksums. If it is
	// false, nothing but the caller's care says that they hold what their names say.
	Verified bool
}

// Load fills one TP rank's tensors from a running instance, as SGLang's own remote-instance loader does.
// Every rank calls it at about the same time, and only rank 0 makes HTTP calls.
//
// The tensors are all that named_parameters() gives on that rank of the instance, in that order and of those
// sizes, in device memory. The broadcasts carry no names or sizes, so a wrong list can stall the instance.
// After an error the tensors may hold anything, and are touched no more.
func Load(ctx context.Context, config LoadConfig, tensors []weights.Tensor) (Result, error) {
	ctx, cancel := within(ctx, config.Timeout)
	defer cancel()
	l := loader{LoadConfig: config, peers: peers{config.Among}, tensors: tensors}
	if err := l.run(ctx); err != nil {
		l.peers.abort(err)
		if config.Rank == nil {
			return Result{}, fmt.Errorf("load from SGLang: %w", err)
		}
		return Result{}, fmt.Errorf("load TP rank %d from SGLang: %w", *config.Rank, err)
	}
	return l.loaded, nil
}

type loader struct {
	LoadConfig
	peers   peers
	tensors []weights.Tensor
	source  *server
	plan    plan
	loaded  Result
}

// run has every rank check all that it can before the instance is told to wait for them.
func (l *loader) run(ctx context.Context) error {
	if err := l.check(); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{l.prepare, l.agree, l.receive, l.verify} {
		if err := l.peers.together(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) check() (err error) {
	if l.source, err = newServer(l.From); err != nil {
		return err
	}
	ports := slices.Compact(slices.Sorted(slices.Values(l.Ports)))
	switch {
	case len(ports) == 0:
		return errors.New("there are no Ports; give a free port on the instance's machine for each TP rank")
	case len(ports) < len(l.Ports) || ports[0] < 1 || ports[len(ports)-1] > 65535:
		return fmt.Errorf("the Ports %v must differ, and lie between 1 and 65535", l.Ports)
	case l.Rank == nil:
		return errors.New("the Rank is missing; set it to this TP rank, such as new(0)")
	case *l.Rank < 0 || *l.Rank >= len(ports):
		return fmt.Errorf("the Rank is %d, but the Ports are for ranks 0 to %d", *l.Rank, len(ports)-1)
	case l.Among != nil && (l.Among.Rank() != *l.Rank || l.Among.Size() != len(ports)):
		return fmt.Errorf("this is rank %d of %d, but in Among it is rank %d of %d", *l.Rank, len(ports), l.Among.Rank(), l.Among.Size())
	case l.Timeout < 0:
		return fmt.Errorf("the Timeout %v is negative", l.Timeout)
	}
	if err := checkGPU(l.GPU); err != nil {
		return err
	}
	return checkTensors(l.tensors, *l.GPU, func(t weights.Tensor) error {
		if t.Device == nil {
			return fmt.Errorf("it is in host memory, and SGLang sends only to a CUDA device: %w", errors.ErrUnsupported)
		}
		return nil
	})
}

func (l *loader) options() nccl.Options {
	return nccl.Options{GPU: l.GPU, Library: l.Library, Env: l.Env}
}

func (l *loader) prepare(ctx context.Context) (err error) {
	l.plan = plan{Ports: slices.Clone(l.Ports), Address: l.Address}
	if *l.Rank == 0 {
		if l.plan.Version, err = l.source.survey(ctx, l.Ports); err != nil {
			return err
		}
	}
	if !l.Address.IsValid() {
		if l.plan.Address, err = l.source.routeFrom(ctx, l.Ports[*l.Rank]); err != nil {
			return err
		}
	}
	gpu, err := openGPU(l.options())
	if err != nil {
		return err
	}
	if err := awaitMemory(ctx, gpu, l.tensors, l.After); err != nil {
		return err
	}
	if *l.Rank == 0 && !l.SkipChecksums {
		l.plan.Checksums, err = l.source.checksums(ctx, len(l.Ports))
	}
	return err
}

func (l *loader) agree(ctx context.Context) error {
	if err := l.peers.share(ctx, &l.plan); err != nil {
		return err
	}
	if !slices.Equal(l.Ports, l.plan.Ports) {
		return fmt.Errorf("%w: the Ports are %v here, but %v on rank 0", transport.ErrDisagree, l.Ports, l.plan.Ports)
	}
	if l.plan.Checksums == nil {
		return nil
	}
	return l.plan.Checksums[*l.Rank].matchNames(l.tensors)
}

// ask returns the call of a route, which rank 0 makes for all.
func (l *loader) ask(route string, request fields) func(context.Context) error {
	var ports []string
	for _, port := range l.Ports {
		ports = append(ports, strconv.Itoa(port))
	}
	request["master_address"] = masterAddress(l.source.url.Hostname())
	request["ports"] = strings.Join(ports, ",")
	request["group_name"] = l.plan.groupName()
	return func(ctx context.Context) error {
		if *l.Rank != 0 {
			return nil
		}
		return l.source.post(ctx, route, request, nil)
	}
}

func (l *loader) receive(ctx context.Context) error {
	port := l.Ports[*l.Rank]
	p := pair{name: fmt.Sprintf("%s_%d_%d", l.plan.groupName(), port, *l.Rank), address: l.source.at(port)}
	defer p.close()
	form := l.ask("init_weights_send_group_for_remote_instance", fields{"group_rank": 0, "world_size": 2, "backend": "nccl"})
	if err := beside(ctx, form, func(ctx context.Context) error { return p.form(ctx, l.options()) }); err != nil {
		return fmt.Errorf("form the group %s: %w", p.name, err)
	}

	start := time.Now()
	err := beside(ctx, l.ask("send_weights_to_remote_instance", fields{}), func(ctx context.Context) error {
		defer p.close() // The instance destroys its side before it answers, which may wait for this one.
		return broadcastEach(ctx, p.group, l.tensors)
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w; it would stall so if the list lacked one of the instance's tensors, or had one of another size", err)
	} else if err != nil {
		return err
	}
	l.loaded.Result = transport.Result{Backend: p.group.Backend(), Bytes: sizeOfAll(l.tensors), Duration: time.Since(start)}
	return nil
}

func (l *loader) verify(ctx context.Context) error {
	l.loaded.Version = l.plan.Version
	if *l.Rank == 0 {
		if now, err := l.source.version(ctx); err != nil {
			return err
		} else if now != l.plan.Version {
			return fmt.Errorf("%w: the instance went from %q to %q meanwhile; load again", weights.ErrRetired, l.plan.Version, now)
		}
	}
	if l.plan.Checksums == nil {
		return nil
	}
	l.loaded.Verified = true
	return l.plan.Checksums[*l.Rank].verify(ctx, l.tensors)
}
