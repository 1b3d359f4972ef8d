package main

import (
	"fmt"
	"io"
	"log"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"os/exec"
	"sync"
	"time"
)

// A network says where ranks are, among the hosts that the script makes.
type network bool

const (
	loopback network = false // All on the first host.
	shaped   network = true  // Each on a host of its own.

	// The shaped links' bytes a second, and how many they let through at once.
	lineRate, burst = 400e6 / 8, 256 << 10
)

func (n network) place(rank int) (host, device, ip string) {
	if n == loopback {
		return "weights0", "lo", "127.0.0.1"
	}
	return fmt.Sprint("weights", rank), "eth0", fmt.Sprint("10.3.0.", rank+1)
}

var lastPort = 20000 // Nothing else is on these hosts, and the system picks higher ones.

// master returns a new address for rank 0 to listen on.
func (n network) master() string {
	_, _, ip := n.place(0)
	lastPort++
	return fmt.Sprint(ip, ":", lastPort)
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// A process is a rank, of Muster's or Gloo's, that takes orders.
type process struct {
	name    string
	command *exec.Cmd
	client  *rpc.Client
}

func startProcess(name, host string, command ...string) *process {
	p := &process{name: name, command: exec.Command("ip", append([]string{"netns", "exec", host}, command...)...)}
	p.command.Stderr = os.Stderr
	in, err := p.command.StdinPipe()
	must(err)
	out, err := p.command.StdoutPipe()
	must(err)
	must(p.command.Start())
	p.client = jsonrpc.NewClient(pipes{out, in})
	return p
}

func (p *process) call(method string, argument, reply any) {
	if err := p.client.Call(method, argument, reply); err != nil {
		log.Fatalf("%s: %s: %v", p.name, method, err)
	}
}

type processes []*process

// each does something to all at once, and returns the seconds until the last is done.
func (ps processes) each(do func(i int, p *process)) float64 {
	var all sync.WaitGroup
	start := time.Now()
	for i, p := range ps {
		all.Go(func() { do(i, p) })
	}
	all.Wait()
	return time.Since(start).Seconds()
}

func (ps processes) call(method string, argument any) float64 {
	return ps.each(func(_ int, p *process) { p.call(method, argument, new(None)) })
}

func (ps processes) stop() {
	ps.each(func(_ int, p *process) {
		must(p.client.Close())
		must(p.command.Wait())
	})
}
