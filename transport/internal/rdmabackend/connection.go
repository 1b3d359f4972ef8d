package rdmabackend

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/muster/muster/transport/internal/rdmabackend/internal/rails"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/route"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// A connection is the asking end of a rail, from one dial until its first error.
// Each has a new queue pair and sequence numbers, so no packet of an earlier one fits it.
type connection struct {
	dial
	*verbs.CQ
	path *path
	nic  *nic
	qp   *verbs.QP
	// loopback is made when GPU memory first needs a flush.
	loopback *verbs.QP
}

func (p *path) newConnection(rail int, r route.Route) (*connection, error) {
	c := &connection{path: p, nic: p.nics[r.From.NIC]}
	var err error
	// Few requests are signalled, but all of a broken queue pair complete.
	if c.CQ, err = c.nic.NewCQ(c.depth()); err != nil {
		return nil, explainMemlock(err)
	}
	if c.qp, err = c.nic.NewQP(c.CQ, r.From.Number, c.depth(), 0); err != nil {
		c.CQ.Close()
		return nil, explainMemlock(err)
	}
	c.dial = dial{identity: identity{rail, p.generation.Add(1)}, Route: r, QP: c.qp.Number(), PSN: rand.Uint32N(1 << 24)}
	return c, nil
}

// batches leaves room for mlx5, which gives its depth in blocks, and sets four aside for each request.
func (c *connection) batches() int { return min(max(c.nic.Depth/4/verbs.MaxChain, 1), rails.Window) }

func (c *connection) depth() int { return c.batches() * verbs.MaxChain }

// connect joins a queue pair to the one numbered other, at the far end of a route.
func (s *settings) connect(qp *verbs.QP, r route.Route, other, psn uint32) error {
	to := r.Destination()
	to.QP, to.PSN, to.ServiceLevel, to.TrafficClass, to.AckTimeout = other, psn, s.ServiceLevel, s.TrafficClass, s.AckTimeout
	err := qp.Connect(to)
	if errors.Is(err, syscall.ETIMEDOUT) || errors.Is(err, syscall.ENETUNREACH) || errors.Is(err, syscall.EHOSTUNREACH) {
		return fmt.Errorf("%s has no IP route to %s, or gets no answer to ARP: %w", r.From, r.To, err)
	}
	return err
}

// establish finishes a dial, and proves with a READ that full packets get through.
func (c *connection) establish(ctx context.Context, a acceptance) error {
	if a.Refusal != "" {
		return errors.New("at the peer: " + a.Refusal)
	}
	if err := c.path.connect(c.qp, c.Route, a.QP, c.PSN); err != nil {
		return err
	}
	lane := c.Lane()
	probe := verbs.Request{Op: verbs.Read, Local: lane.Scratch, LocalKey: lane.ScratchKey, Remote: a.Probe, RemoteKey: a.ProbeKey, Length: probeBytes}
	if err := errors.Join(c.Arm(), c.Post(0, []verbs.Request{probe})); err != nil {
		return err
	}
	// Two rounds of failed probes must fit in a handshake, which has the time-out but at least 5 s.
	limit := min(max(c.path.peer.Silence()/5, time.Second), 3*time.Second)
	select {
	case <-c.Events():
	case <-time.After(limit):
	case <-ctx.Done():
		return ctx.Err()
	}
	found, err := c.Poll()
	switch {
	case err != nil:
		return err
	case len(found) == 0:
		return fmt.Errorf("no answer within %s to a probe with MTU %d", limit, c.Route.MTU)
	case found[0].Status != verbs.Success:
		return fmt.Errorf("a probe with MTU %d failed: %w", c.Route.MTU, found[0].Status)
	}
	return nil
}

func (c *connection) String() string { return c.Route.String() }

func (c *connection) Lane() rails.Lane {
	return rails.Lane{
		Local: c.Route.From.NIC, Remote: c.Route.To.NIC, MaxMessage: c.Route.MaxMessage, Batches: c.batches(),
		Scratch: c.nic.scratchAddress(), ScratchKey: c.nic.scratchMR.LocalKey,
	}
}

func (c *connection) Post(id uint64, chain []verbs.Request) error { return c.qp.Post(id, chain) }

// PostLoopback is how a receiver flushes. A further READ from the peer would be one
// more write to the GPU; only a NIC that answers a READ reads from it.
func (c *connection) PostLoopback(id uint64, chain []verbs.Request) (err error) {
	if c.loopback == nil {
		if c.loopback, err = c.nic.NewQP(c.CQ, c.Route.From.Number, c.depth(), verbs.RemoteRead); err != nil {
			return explainMemlock(err)
		}
		if err := c.path.connect(c.loopback, c.Route.Loopback(), c.loopback.Number(), c.PSN); err != nil {
			return err
		}
	}
	return c.loopback.Post(id, chain)
}

func (c *connection) Close() {
	c.qp.Close()
	if c.loopback != nil {
		c.loopback.Close()
	}
	c.CQ.Close()
}

func (c *connection) Redial(ctx context.Context) (rails.Conn, error) {
	from, err := c.path.offer(c.Route.From.Place, localAddresses())
	if err != nil {
		return nil, err
	}
	to, err := ask[route.Port](ctx, c.path, question{Port: &c.Route.To.Place})
	if err != nil {
		return nil, err
	}
	routes := route.Between(from, to, c.Route.From.Family)
	// A port that has just come up has its link-local address first, and keeping that would be for good.
	if len(routes) == 0 || to.Place != c.Route.To.Place || routes[0].From.Family.Routable() != c.Route.From.Family.Routable() {
		return nil, fmt.Errorf("the ports now have only the addresses %s", route.Describe([]route.Port{from, to}))
	}
	best := routes[0]
	for _, r := range routes {
		if r.From.Family == c.Route.From.Family { // The survey may have found that only this one works.
			best = r
		}
	}
	next, err := c.path.newConnection(c.Rail, best)
	if err != nil {
		return nil, err
	}
	accepted, err := ask[acceptance](ctx, c.path, question{Dial: &next.dial})
	if err == nil {
		err = next.establish(ctx, accepted)
	}
	if err != nil {
		next.Close()
		return nil, err
	}
	return next, nil
}

func (c *connection) Fence(ctx context.Context) error {
	_, err := ask[struct{}](ctx, c.path, question{Fence: &c.identity})
	return err
}

func ask[T any](ctx context.Context, p *path, q question) (answer T, err error) {
	data, err := p.peer.Call(ctx, encode(q))
	if err != nil {
		return answer, fmt.Errorf("at the peer: %w", err)
	}
	return decode[T](data)
}
