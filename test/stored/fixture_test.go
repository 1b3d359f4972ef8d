package stored

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/attach"
	"github.com/muster/muster/internal/head"
	"github.com/muster/muster/internal/machine/gpu"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/node"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/placement"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// token need not be the one that a fixture was made with, since no folder holds any.
const token = "only-for-tests-only-for-tests-only-for-tests"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A fixture is an unpacked archive, and the head and node that run on it.
type fixture struct {
	*testing.T
	ctx     context.Context
	dir     string
	network network
	address string
}

func eachFixture(t *testing.T, test func(*fixture)) {
	archives := must(filepath.Glob("testdata/*.tar.gz"))
	if len(archives) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) { test(open(t, archive)) })
	}
}

func open(t *testing.T, archive string) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	f := &fixture{T: t, ctx: ctx, dir: t.TempDir()}
	must(0, Unpack(archive, f.dir))
	return f
}

func (f *fixture) path(name string) string { return filepath.Join(f.dir, name) }

// patient keeps a head from acting on the absence of its nodes.
func patient() timing.Timing {
	times := timing.Default()
	times.Grace, times.MassGrace, times.Repair = time.Hour, time.Hour, time.Hour
	return times
}

func (f *fixture) runHead(up func()) error {
	return head.Run(f.ctx, head.Config{
		Listen: "127.0.0.1:0", DataDir: f.path("head"), Token: token, Timing: patient(), Network: &f.network, Log: zap.NewNop(),
		Listening: func(address string) { f.address = address; up() },
	})
}

func (f *fixture) runNode(up func()) error {
	config := node.Config{
		Name: "a", Join: []string{f.address}, Listen: "127.0.0.1:0", DataDir: f.path("node"),
		Resources: placement.Resources{"CPU": 64, "memory": 64 << 30}, Labels: map[string]string{"zone": "a"},
		Token: token, Timing: patient(), Network: &f.network, Log: zap.NewNop(), Joined: up,
	}
	config.GPUs = gpu.Simulate("a", 8)
	return node.Run(f.ctx, config)
}

// start runs a head or node until the test ends, and waits until it is up.
func (f *fixture) start(run func(up func()) error) {
	up, ended := make(chan struct{}), make(chan error, 1)
	go func() { ended <- run(sync.OnceFunc(func() { close(up) })) }()
	select {
	case err := <-ended:
		f.Fatalf("it did not come up: %v", err)
	case <-up:
		f.Cleanup(func() { must(0, <-ended) })
	}
}

func (f *fixture) startHead() *client.Client {
	f.start(f.runHead)
	c := must(client.Dial(attach.With(f.ctx, attach.Setting{Heads: f.address, Token: token, Network: &f.network, LinkTimeout: patient().Link}), client.WithNotices(nil)))
	f.Cleanup(func() { _ = c.Close() }) // The head may have gone first.
	return c
}

func (f *fixture) startNode() {
	f.network.refusing.Store(true)
	f.start(f.runNode)
}

// network reaches only what listens through it. The addresses in a fixture may be anyone's by now.
type network struct {
	own sync.Map
	// refusing tells the head that its earlier nodes are dead, where it could not know before.
	refusing atomic.Bool
}

func (n *network) Listen(address string) (net.Listener, net.PacketConn, error) {
	streams, packets, err := mux.OS{}.Listen(address)
	if err == nil {
		n.own.Store(streams.Addr().String(), true)
	}
	return streams, packets, err
}

func (n *network) Dial(ctx context.Context, address string) (net.Conn, error) {
	if _, own := n.own.Load(address); own {
		return mux.OS{}.Dial(ctx, address)
	} else if n.refusing.Load() {
		return nil, syscall.ECONNREFUSED
	}
	return nil, errors.New("no route")
}
