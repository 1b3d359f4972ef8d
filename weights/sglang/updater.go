package sglang

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl"
	"github.com/muster/muster/transport/store"
)

const (
	defaultBucket = 256 << 20
	// farewell bounds Close, and the clean-up after a failure, when an instance may be stuck.
	farewell = 3 * time.Second
)

// UpdateConfig describes an [Updater]. It needs To, Listen and GPU.
type UpdateConfig struct {
	// To lists instances of one model. They may differ in TP size.
	To []Instance
	// Listen is the IP address and port of this machine at which the instances will find the group's
	// store, such as 10.0.0.1:0 or [fd00::1]:29600. With port 0, the system chooses one.
	Listen string
	// StoreAllow lists the hosts that the store admits beside this one and those in the instances' URLs:
	// the other machines of an instance, or another address that one dials from.
	StoreAllow []netip.Prefix
	// GPU is the CUDA index, in this process, of the GPU that sends. No instance may use that GPU.
	GPU *int
	// BucketSize bounds the tensors of one request, for which each rank of each instance needs free
	// device memory; so does this GPU, for host tensors. A larger tensor goes alone. The default is 256 MiB.
	BucketSize int64
	// Pause says what a push does to running requests. The default is [AbortRequests].
	Pause Pause
	// Library and Env are those of [nccl.Options]. NCCL's version must be the instances'.
	Library string
	Env     map[string]string
	// Timeout bounds each of Connect, Push and Disconnect. The default is 10 minutes.
	Timeout time.Duration
}

// An Updater pushes versions of a model into instances, over one group in which it is rank 0.
// It is safe for concurrent use, and its pushes run one at a time.
type Updater struct {
	config  UpdateConfig
	servers []*server
	// name is new each time: torch refuses that of a group which a failure has left behind.
	name  string
	host  *store.Server
	group transport.Group

	// life ends at the first failure or at Close, which is its cause.
	life context.Context
	end  context.CancelCauseFunc

	// turn guards stage and broken. A push holds it, and in the end Close.
	turn    chan struct{}
	stage   stage
	broken  bool
	closing sync.Once
}

// Connect forms a group of this process and every TP rank of the instances, which go on serving.
// The context bounds the forming, not the Updater, which is the caller's to close.
func Connect(ctx context.Context, config UpdateConfig) (*Updater, error) {
	ctx, cancel := within(ctx, config.Timeout)
	defer cancel()
	u := &Updater{config: config, name: "muster_" + rand.Text(), turn: make(chan struct{}, 1)}
	u.config.BucketSize = cmp.Or(config.BucketSize, defaultBucket)
	u.config.Pause = cmp.Or(config.Pause, AbortRequests)
	if err := u.connect(ctx); err != nil {
		return nil, fmt.Errorf("connect to SGLang: %w", err)
	}
	return u, nil
}

func (u *Updater) check() error {
	c := u.config
	listen, err := netip.ParseAddrPort(c.Listen)
	switch {
	case len(c.To) == 0:
		return errors.New("there are no instances in To")
	case err != nil || listen.Addr().IsUnspecified():
		return fmt.Errorf("cannot Listen on %q: give an IP address that the instances can dial, and a port, such as 10.0.0.1:0 or [fd00::1]:0", c.Listen)
	case c.BucketSize < 0 || c.Timeout < 0:
		return fmt.Errorf("neither BucketSize (%d) nor Timeout (%v) may be negative", c.BucketSize, c.Timeout)
	case !slices.Contains(pauses, c.Pause):
		return fmt.Errorf("the Pause %q is none of %q", c.Pause, pauses)
	}
	for _, instance := range c.To {
		s, err := newServer(instance)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(u.servers, func(other *server) bool { return other.String() == s.String() }) {
			return fmt.Errorf("%v is in To twice", s)
		}
		u.servers = append(u.servers, s)
	}
	return checkGPU(c.GPU)
}

func (u *Updater) connect(ctx context.Context) (err error) {
	if err := u.check(); err != nil {
		return err
	}
	firstRanks, size, err := u.number(ctx)
	if err != nil {
		return err
	}
	options := nccl.Options{GPU: u.config.GPU, Library: u.config.Library, Env: u.config.Env}
	if u.stage.gpu, err = openGPU(options); err != nil {
		return err
	}

	u.life, u.end = context.WithCancelCause(context.Background())
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	// While the group forms, a stranger is most likely an instance, which would go on trying until the Timeout.
	err = u.hostStore(ctx, func(client netip.AddrPort, reason error) {
		giveUp(fmt.Errorf("the store turned away %v: %w; if that is an instance, add it to StoreAllow", client.Addr(), reason))
	})
	if err != nil {
		return err
	}
	if u.group, err = u.join(ctx, size, options); err != nil {
		u.host.Close()
		return err
	}
	err = onEach(ctx, u.servers, func(ctx context.Context, i int, s *server) error {
		return s.post(ctx, "init_weights_update_group", fields{
			"master_address": masterAddress(u.host.Addr().Addr().String()), "master_port": u.host.Addr().Port(),
			"rank_offset": firstRanks[i], "world_size": size, "group_name": u.name, "backend": "nccl",
		}, nil)
	})
	if err != nil {
		u.broken = true
		_ = u.Close() // It only bids farewell.
	}
	return err
}

// join does not wait for the instances, which as a rule start NCCL only for their first broadcast.
func (u *Updater) join(ctx context.Context, size int, options nccl.Options) (transport.Group, error) {
	client, err := store.Dial(ctx, u.host.Addr().String())
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return nccl.JoinTorch(ctx, client, nccl.Foreign{Group: u.name, Rank: 0, Size: size}, options)
}

// number returns the rank in the group of each instance's TP rank 0, and the size of the group.
func (u *Updater) number(ctx context.Context) (firstRanks []int, size int, err error) {
	layouts := make([]layout, len(u.servers))
	err = onEach(ctx, u.servers, func(ctx context.Context, i int, s *server) (err error) {
		layouts[i], err = s.layout(ctx)
		return err
	})
	size = 1
	for _, l := range layouts {
		firstRanks = append(firstRanks, size)
		size += l.TP
	}
	return firstRanks, size, err
}

func (u *Updater) hostStore(ctx context.Context, refused func(netip.AddrPort, error)) (err error) {
	hosts := []netip.Addr{netip.MustParseAddrPort(u.config.Listen).Addr()}
	for _, s := range u.servers {
		addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", s.url.Hostname())
		if err != nil {
			return fmt.Errorf("%v: %w", s, err)
		}
		hosts = append(hosts, addresses...)
	}
	allow := slices.Clone(u.config.StoreAllow)
	for _, host := range hosts {
		allow = append(allow, netip.PrefixFrom(host.Unmap(), host.Unmap().BitLen()))
	}
	u.host, err = store.Listen(u.config.Listen, store.Config{Allow: allow, Refused: refused})
	return err
}

// Close is [Updater.Disconnect] with 3 s for the instances to answer.
func (u *Updater) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	return u.Disconnect(ctx)
}

// Disconnect has the instances destroy the group, and frees all that the Updater holds, whatever it returns.
// It ends a push that is under way. After a failure it only tries briefly, and returns nil. It may be called again.
func (u *Updater) Disconnect(ctx context.Context) (err error) {
	u.closing.Do(func() {
		u.end(transport.ErrClosed)
		u.turn <- struct{}{}
		timeout := u.config.Timeout
		if u.broken = u.broken || u.group.Err() != nil; u.broken {
			timeout = farewell
		}
		ctx, cancel := within(ctx, timeout)
		defer cancel()
		// All at once, since NCCL may have one rank's end wait for the others'.
		var leaving sync.WaitGroup
		failures := make([]error, len(u.servers))
		for i, s := range u.servers {
			leaving.Go(func() { failures[i] = s.post(ctx, "destroy_weights_update_group", fields{"group_name": u.name}, nil) })
		}
		u.group.Close()
		leaving.Wait()
		u.host.Close()
		if failure := errors.Join(append(failures, u.stage.free())...); !u.broken && failure != nil {
			err = fmt.Errorf("destroy the group %s: %w", u.name, failure)
		}
	})
	return err
}
