package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/attach"
	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

const (
	defaultAddress = "127.0.0.1:" + mux.DefaultPort
	// farewell bounds the tidying up that is done when no context is left to bound it.
	farewell = 2 * time.Second
)

// A Client is a connection to a cluster.
type Client struct {
	setting attach.Setting
	// identity is nil unless the client runs in a worker.
	identity *pb.Identity
	dialer   mux.Dialer
	voice
	heads   *heads
	system  *link.System
	session string
	// namespace is never empty.
	namespace string

	// life ends with Close, and with it all that runs in the background.
	life    context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup

	mu    sync.Mutex
	owns  bool // Something may end with the session.
	views map[string]*view
}

// An Option configures [Dial].
type Option func(*options)

type options struct {
	address, token, tokenFile string
	notice                    func(string)
	progress                  func(Progress)
	namespace                 string
}

// WithAddress names the heads, as HOST:PORT with commas between them. One is enough to find the others.
func WithAddress(heads string) Option { return func(o *options) { o.address = heads } }

// WithToken gives the cluster token.
func WithToken(token string) Option { return func(o *options) { o.token = token } }

// WithTokenFile names the file that holds the cluster token. MUSTER_TOKEN overrides it.
func WithTokenFile(path string) Option { return func(o *options) { o.tokenFile = path } }

// WithNotices has notice told why something waits, and of gaps in logs. It is
// called by one goroutine at a time. The default writes to standard error, and nil discards.
func WithNotices(notice func(text string)) Option { return func(o *options) { o.notice = notice } }

// Dial connects to a cluster: by default the one in MUSTER_ADDRESS, or else on
// 127.0.0.1:7400, with the token in MUSTER_TOKEN or in the file that a lone head
// writes. If no head answers within a few seconds, it fails with [ErrUnreachable].
//
// In a worker the default is the worker's own cluster, and Dial waits out an outage of the heads.
func Dial(ctx context.Context, opts ...Option) (*Client, error) {
	if kind := os.Getenv(attach.ActorVariable); kind != "" {
		return nil, fmt.Errorf("this process was started to host a %q actor, and ran the driver's code instead: "+
			"call worker.Main at the start of main, or of TestMain", kind)
	}
	o := options{notice: func(text string) { fmt.Fprintln(os.Stderr, "muster:", text) }}
	for _, opt := range opts {
		opt(&o)
	}
	c := &Client{setting: attach.From(ctx), voice: newVoice(o), session: ledger.NewID(), views: map[string]*view{}}
	addresses, err := c.configure(ctx, o)
	if err != nil {
		return nil, err
	}
	if err := c.enterNamespace(o); err != nil {
		return nil, err
	}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.heads = newHeads(c.life, c.dialer, c.dialLink, addresses, c.voice)
	to, err := c.heads.await(ctx, c.identity != nil)
	if err == nil {
		c.setting.LinkTimeout = cmp.Or(to.linkTimeout, c.setting.LinkTimeout)
	}
	c.system = link.NewSystem(zap.NewNop(), c.setting.LinkTimeout)
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.running.Go(c.heads.keepCurrent)
	return c, nil
}

func (c *Client) dialLink(ctx context.Context, address string) (*link.Link, error) {
	conn, err := c.dialer.Dial(ctx, address, mux.Link)
	if err != nil {
		return nil, err
	}
	return c.system.Open(conn), nil
}

// configure settles the keys, and returns the heads to try.
func (c *Client) configure(ctx context.Context, o options) (addresses []string, err error) {
	address, token := cmp.Or(o.address, c.setting.Heads), cmp.Or(o.token, c.setting.Token)
	// A worker that is given a token may mean another cluster, where its identity counts for nothing.
	if c.setting.Socket != "" && cmp.Or(token, o.tokenFile) == "" && (c.setting.InProcess || os.Getenv("MUSTER_TOKEN") == "") {
		if c.identity, err = c.setting.Identity(ctx); err != nil {
			return nil, err
		}
		address, token = cmp.Or(address, strings.Join(c.identity.Heads, ",")), c.identity.Token
	}
	if addresses, err = mux.ParseAddresses(cmp.Or(address, os.Getenv("MUSTER_ADDRESS"), defaultAddress)); err != nil {
		return nil, invalidf("the address of the cluster: %w", err)
	}
	if token == "" {
		if token, err = awaitToken(ctx, o.tokenFile); errors.Is(err, auth.ErrNoToken) {
			return nil, fmt.Errorf("%w at %s: %w%s", ErrUnreachable, strings.Join(addresses, ","), err, upHint(addresses))
		} else if err != nil {
			return nil, err
		}
	}
	keys, err := auth.NewKeys([]byte(token))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrWrongToken, err)
	}
	c.dialer = mux.Dialer{Network: c.setting.Network, Keys: keys}
	return addresses, nil
}

// awaitToken gives a head that is just starting on this machine the time to write its token.
func awaitToken(ctx context.Context, file string) (string, error) {
	for start := time.Now(); ; {
		token, err := auth.FindToken(file)
		if !errors.Is(err, auth.ErrNoToken) || time.Since(start) > dialPatience || !timing.Pause(ctx, retryPause) {
			return token, err
		}
	}
}

// Close releases the groups, and stops the jobs, that end with this client, and
// ends all that waits on it. If the head cannot be told, it does the same once
// the client's lease runs out. Close may be called again.
func (c *Client) Close() error {
	c.mu.Lock()
	owns := c.owns
	c.owns = false
	c.mu.Unlock()
	var err error
	if owns {
		err = c.tidy(func(ctx context.Context) error {
			_, err := ask(ctx, c, pb.HeadClient.EndSession, &pb.Ref{Key: c.session})
			return err
		})
	}
	c.mu.Lock()
	c.end(ErrClosed) // Under the lock, so that nothing starts in the background from here on.
	c.mu.Unlock()
	c.system.Close()
	c.running.Wait()
	c.heads.close()
	return err
}
