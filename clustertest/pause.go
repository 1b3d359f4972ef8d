package clustertest

import (
	"sync"
	"syscall"
)

// Pause makes a head or node hang until [Cluster.Unpause], as a frozen machine does. Nothing reaches
// it or leaves it, even for the observer or between its own actors, and nothing is refused. The
// processes of its workers get SIGSTOP, but for descendants that have left their process group.
//
// Goroutines cannot be stopped. So the member itself, and its goroutine actors, see the time
// pass in silence, where a frozen process would find its clock jump.
func (c *Cluster) Pause(name string) {
	c.t.Helper()
	m := c.member(name)
	if m.stop == nil {
		c.t.Fatalf("clustertest: %s is not running", name)
	}
	c.setPaused(m, true)
}

// Unpause ends a pause, if there is one. So do Kill, Stop and Restart, but not Heal.
func (c *Cluster) Unpause(name string) {
	c.t.Helper()
	c.setPaused(c.member(name), false)
}

func (c *Cluster) setPaused(m *member, paused bool) {
	m.processes.setStopped(paused)
	c.fabric.setPaused(m.name, paused)
}

// processes are the process groups of a node's workers.
type processes struct {
	mu      sync.Mutex
	leaders map[int]struct{}
	stopped bool
}

func (p *processes) add(pid int) (gone func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leaders == nil {
		p.leaders = map[int]struct{}{}
	}
	if p.leaders[pid] = struct{}{}; p.stopped {
		p.signal(pid)
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.leaders, pid)
	}
}

func (p *processes) setStopped(stopped bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped == stopped {
		return
	}
	p.stopped = stopped
	for pid := range p.leaders {
		p.signal(pid)
	}
}

func (p *processes) signal(leader int) {
	signal := syscall.SIGCONT
	if p.stopped {
		signal = syscall.SIGSTOP
	}
	_ = syscall.Kill(-leader, signal) // It may just have ended.
}
