//go:build linux

package main

import (
	"syscall"
	"time"

	"github.com/muster/muster/bench/peers/party"
)

// drivers are the three contenders that take a driver's orders, each with a cluster of its own.
func (b *bench) drivers(fresh bool, open func(driver *process) sampler) (all []contender) {
	for _, d := range []struct {
		name    string
		command []string
	}{{"Go", b.inGo()}, {"python", b.inPython("muster_driver.py")}, {"Ray", b.inPython("ray_driver.py")}} {
		all = append(all, contender{name: d.name, ours: d.name != "Ray", fresh: fresh, open: func(t *team) sampler {
			driver := t.start(alone(d.command))
			driver.call("Process.Ping", nil, nil)
			return open(driver)
		}})
	}
	return all
}

func timeOrder(driver *process, method string, order party.Order) sampler {
	return func(int) sample {
		var timing party.Timing
		driver.call("Driver."+method, order, &timing)
		driver.team.rest(3 * time.Second) // What it has left to clear away is done before it is paused.
		return perOperation(timing)
	}
}

func (b *bench) coldStart() trial {
	return trial{1, 7, b.drivers(true, func(driver *process) sampler {
		return timeOrder(driver, "ColdStart", party.Order{Bin: b.bin, Nodes: 1})
	})}
}

// onCluster times one of a driver's methods on a cluster that lasts.
func onCluster(method string, nodes int) func(*bench) trial {
	return func(b *bench) trial {
		order := party.Order{Bin: b.bin, Nodes: nodes, Seconds: sized(b, 1.5, 0)}
		return trial{1, 7, b.drivers(false, func(driver *process) sampler {
			driver.call("Driver.Start", order, nil)
			return timeOrder(driver, method, order)
		})}
	}
}

func loseNode(signal syscall.Signal) func(*bench) trial {
	return func(b *bench) trial {
		// Ray's health checks begin 5 s after a node has joined.
		order := party.Order{Bin: b.bin, Nodes: 2, Seconds: sized(b, 5.0, 0), Signal: signal}
		return trial{0, 3, b.drivers(true, func(driver *process) sampler {
			driver.call("Driver.Start", order, nil)
			return timeOrder(driver, "LoseNode", order)
		})}
	}
}

// idleMemory has one head and one node, so that no other process shares the pages of their programs.
func idleMemory(of func(party.Idle) int64) func(*bench) trial {
	return func(b *bench) trial {
		all := b.drivers(true, func(driver *process) sampler {
			return func(int) sample {
				var idle party.Idle
				driver.call("Driver.IdleMemory", party.Order{Bin: b.bin, Nodes: 1, Seconds: sized(b, 10.0, 0)}, &idle)
				return sample{cost: float64(of(idle))}
			}
		})
		return trial{0, 1, []contender{all[0], all[2]}}
	}
}
