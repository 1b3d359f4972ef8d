package clustertest

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/internal/mux"
)

// fabric is loopback with faults. It knows both ends of a connection when it is dialled, so it acts on that side alone.
type fabric struct {
	relays sync.WaitGroup

	mu sync.Mutex
	// owners says on whose machine an address is.
	owners map[string]string
	// islands numbers the island of each member; 0 is the mainland.
	islands    map[string]int
	lastIsland int
	rules      map[*rule]struct{}
	down       map[string]bool
	paused     map[string]bool
	wires      map[*wire]struct{}
	// changed is closed at each change of the faults.
	changed chan struct{}
	closed  chan struct{}
}

func newFabric() *fabric {
	return &fabric{
		owners: map[string]string{}, islands: map[string]int{}, rules: map[*rule]struct{}{}, down: map[string]bool{}, paused: map[string]bool{},
		wires: map[*wire]struct{}{}, changed: make(chan struct{}), closed: make(chan struct{}),
	}
}

func (f *fabric) change(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *fabric) assign(address, member string) { f.change(func() { f.owners[address] = member }) }
func (f *fabric) setPaused(member string, paused bool) {
	f.change(func() { f.paused[member] = paused })
}

func (f *fabric) heal() {
	f.change(func() {
		clear(f.islands)
		clear(f.rules)
	})
}

// impose puts a rule in force, until the fabric heals or lift is called.
func (f *fabric) impose(r rule) (lift func()) {
	f.change(func() { f.rules[&r] = struct{}{} })
	return func() { f.change(func() { delete(f.rules, &r) }) }
}

func (f *fabric) isolate(members []string) {
	f.change(func() {
		f.lastIsland++
		for _, member := range members {
			f.islands[member] = f.lastIsland
		}
	})
}

// setDown silences a member that is about to be killed, so that its orderly end reaches nobody.
func (f *fabric) setDown(member string, down bool) {
	f.change(func() {
		f.down[member] = down
		for w := range f.wires {
			if down && (w.from == member || w.to == member) {
				w.sever(member, f.parted(w.route) || f.parted(w.back()))
			}
		}
	})
}

func (f *fabric) close() {
	close(f.closed)
	f.mu.Lock()
	for w := range f.wires {
		w.close()
	}
	f.mu.Unlock()
	f.relays.Wait()
}

func (f *fabric) parted(r route) bool {
	if f.paused[r.from] || f.paused[r.to] {
		return true
	}
	for rule := range f.rules {
		if rule.delay == 0 && rule.covers(r) {
			return true
		}
	}
	return r.from != everywhere && r.to != everywhere && f.islands[r.from] != f.islands[r.to]
}

// delay returns how long what is sent now takes on a route.
func (f *fabric) delay(r route) (total time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for rule := range f.rules {
		if rule.covers(r) {
			total += rule.delay
		}
	}
	return total
}

// look returns the route from a member to an address, and whether a packet would now get through.
func (f *fabric) look(from, address string) (r route, open bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r = route{from, f.owners[address]}
	return r, !f.parted(r) && !f.down[r.from] && !f.down[r.to]
}

// cross waits for a delay, and then until a route is not parted. It reports false if ctx ended first.
func (f *fabric) cross(ctx context.Context, r route, delay time.Duration) bool {
	if !sleep(ctx.Done(), delay) {
		return false
	}
	for {
		f.mu.Lock()
		parted, changed := f.parted(r), f.changed
		f.mu.Unlock()
		if !parted {
			return ctx.Err() == nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// sleep reports false if done was closed before d had passed.
func sleep(done <-chan struct{}, d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-done:
		return false
	}
}

// from returns the network as one member sees it.
func (f *fabric) from(member string) mux.Network { return network{f, member} }

type network struct {
	*fabric
	member string
}

func (n network) Listen(address string) (net.Listener, net.PacketConn, error) {
	streams, packets, err := mux.OS{}.Listen(address)
	// A process that another test is starting has a copy of each socket until it has made its exec,
	// and so may keep for a moment the port that a member has just closed.
	for start := time.Now(); errors.Is(err, syscall.EADDRINUSE) && time.Since(start) < patience; {
		time.Sleep(10 * time.Millisecond)
		streams, packets, err = mux.OS{}.Listen(address)
	}
	return streams, lossy{packets, n}, err
}

func (n network) Dial(ctx context.Context, address string) (net.Conn, error) {
	r, _ := n.look(n.member, address)
	if !n.cross(ctx, r, n.delay(r)) || !n.cross(ctx, r.back(), n.delay(r.back())) { // A handshake goes both ways.
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: ctx.Err()}
	}
	far, err := mux.OS{}.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.down[r.from]: // A killed head runs on for a moment, and would store a refusal as the death of a node.
		err = syscall.ENETDOWN
	case n.down[r.to]:
		err = syscall.ECONNREFUSED
	default:
		return n.splice(r, far)
	}
	far.Close()
	return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: far.RemoteAddr(), Err: err}
}

// lossy drops the packets that the fabric would not carry, and holds back those that it delays.
type lossy struct {
	net.PacketConn
	network network
}

func (l lossy) WriteTo(packet []byte, to net.Addr) (int, error) {
	n := l.network
	r, open := n.look(n.member, to.String())
	delay := n.delay(r)
	if open && delay == 0 {
		return l.PacketConn.WriteTo(packet, to)
	} else if open {
		kept := slices.Clone(packet)
		n.relays.Go(func() {
			if sleep(n.closed, delay) {
				_, _ = l.PacketConn.WriteTo(kept, to) // If its sender has gone, it is lost.
			}
		})
	}
	return len(packet), nil
}
