//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// These two peers bring their own clocks. Each sends one small buffer again and again, which stays in the CPU's
// cache, and checks nothing. So they do less than the others.

// served runs a client against a server that ends after it, and returns the client's output and the machine's CPU seconds.
func (t *team) served(port int, server, client []string) (out []byte, cpu float64) {
	serving := t.command(server...)
	if t.check(serving.Start()); t.err() != nil {
		return nil, 0
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err := serving.Wait()
		t.require(err == nil, "the server: %v: %s", err, t.lastWords())
	}()
	defer t.watch("the server")()
	for t.err() == nil && !listening(port) {
		time.Sleep(5 * time.Millisecond)
	}
	before := busySeconds()
	out = t.output(client...)
	<-ended
	return out, busySeconds() - before
}

// listening does not connect, since each server takes one client.
func listening(port int) bool {
	sockets, _ := os.ReadFile("/proc/net/tcp") // Without it, the wait times out.
	return strings.Contains(string(sockets), fmt.Sprintf(":%04X 00000000:0000 0A", port))
}

func iperf3() contender {
	return contender{name: "iperf3", open: func(t *team) sampler {
		return func(int) sample {
			port := newPort()
			common := []string{"iperf3", fmt.Sprint("--port=", port)}
			out, cpu := t.served(port, slices.Concat(common, []string{"--server", "--one-off", "--bind=127.0.0.1"}),
				slices.Concat(common, []string{"--client=127.0.0.1", "--time=1", "--json"}))
			var report struct {
				End struct {
					Received struct{ Seconds, Bytes float64 } `json:"sum_received"`
				}
			}
			t.check(json.Unmarshal(out, &report))
			gigabytes := report.End.Received.Bytes / 1e9
			return sample{cost: report.End.Received.Seconds / gigabytes, cpu: cpu / gigabytes}
		}
	}}
}

func ucxPut(size int, transports string) contender {
	return contender{name: "UCX put", open: func(t *team) sampler {
		return func(int) sample {
			port := newPort()
			common := []string{"UCX_TLS=" + transports, "UCX_NET_DEVICES=lo", "ucx_perftest", "-p", strconv.Itoa(port)}
			out, _ := t.served(port, common, slices.Concat(common, []string{"127.0.0.1", "-t", "ucp_put_bw", "-s", strconv.Itoa(size), "-n", "20000", "-w", "100", "-f"}))
			// The last figure is the messages a second, over the whole run.
			fields := append([]string{""}, strings.Fields(string(out))...)
			rate, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			t.check(err)
			return sample{cost: 1e9 / (rate * float64(size))}
		}
	}}
}
