package kvcache

import (
	"cmp"
	"fmt"
	"net"
)

// A Role says which way an engine moves blocks.
type Role string

// The roles of an engine.
const (
	Prefill Role = "prefill" // Pushes and offers blocks, and lets peers pull them.
	Decode  Role = "decode"  // Expects and pulls blocks.
	Mixed   Role = "mixed"   // Does both.
)

// A SwitchOption has [Engine.SwitchRole] change the listener too.
type SwitchOption func(*switchOptions)

type switchOptions struct{ listen *string }

// WithListen opens the listener at a host:port, or moves it there. Port 0 takes a free one.
func WithListen(hostPort string) SwitchOption { return func(o *switchOptions) { o.listen = &hostPort } }

// CloseListener leaves the engine to dial its peers.
func CloseListener() SwitchOption { return WithListen("") }

func (r Role) check() error {
	if r != Prefill && r != Decode && r != Mixed {
		return fmt.Errorf("%w %.32q: want %s, %s or %s", ErrRole, string(r), Prefill, Decode, Mixed)
	}
	return nil
}

func (r Role) allows(work Role) bool { return r == work || r == Mixed }

func checkListen(hostPort string) error {
	if _, _, err := net.SplitHostPort(hostPort); err != nil && hostPort != "" {
		return fmt.Errorf("cannot listen on %.300q: want host:port, or [host]:port for IPv6", hostPort)
	}
	return nil
}

// Role returns the engine's present role.
func (e *Engine) Role() Role {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.role
}

// SwitchRole gives a running engine another role, or the same. Its listener stays
// unless an option says otherwise. Links and caches stay,
// and so do transfers that the new role may make. While others are under way it fails
// with [ErrBusy]: wait for them or cancel them, and call it again. After an error
// nothing has changed.
func (e *Engine) SwitchRole(role Role, opts ...SwitchOption) error {
	var o switchOptions
	for _, opt := range opts {
		opt(&o)
	}
	e.control.Lock()
	defer e.control.Unlock()
	e.mu.Lock()
	err := cmp.Or(e.usable(), role.check(), e.checkIdleBeyond(role))
	if err == nil {
		e.nextRole = role
	}
	e.mu.Unlock()
	// Transfers go on meanwhile: a name may need looking up, and a worker publishes the new address.
	if err == nil && o.listen != nil {
		if err = checkListen(*o.listen); err == nil {
			err = e.endpoint.Listen(*o.listen)
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err != nil {
		e.nextRole = e.role
		return fmt.Errorf("switch %s to %s: %w", e.id, role, err)
	}
	e.role = role
	e.retryEarly(func(*early) bool { return true }) // Those that the role rules out are refused.
	return nil
}

func (e *Engine) checkIdleBeyond(role Role) error {
	for _, c := range e.caches {
		for _, t := range c.transfers {
			if !role.allows(t.work) && !t.local {
				return fmt.Errorf("its %s role is %w: request %q is under way; wait for such requests, or cancel them", t.work, ErrBusy, t.id)
			}
		}
	}
	return nil
}

// mayDo needs the engine's mutex. The error is worded for this end and for the peer.
func (e *Engine) mayDo(work Role) error {
	for _, role := range []Role{e.role, e.nextRole} {
		if !role.allows(work) {
			return fmt.Errorf("%w: %s is a %s engine; it must be %s or %s", ErrRole, e.id, role, work, Mixed)
		}
	}
	return nil
}
