package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/machine/ports"
)

// A site is a head, a client of it, and the node processes that join it.
type site struct {
	dir, address string
	port         *ports.Port
	head         *daemon
	nodes        []*daemon
	client       *client.Client
}

func newSite() *site {
	s := &site{dir: get(os.MkdirTemp("", "muster-scale")), port: get(ports.Keep("127.0.0.1", ports.Range{}))}
	s.address = "127.0.0.1:" + strconv.Itoa(s.port.Number())
	s.head = s.start("head", "head", "--listen", s.address)
	s.client = s.dial()
	return s
}

func (s *site) dial() *client.Client {
	return get(client.Dial(ctx, client.WithAddress(s.address), client.WithToken(token), client.WithNotices(nil)))
}

// addNode starts a real node with 8 simulated GPUs.
func (s *site) addNode() {
	name := fmt.Sprint("real-", len(s.nodes))
	s.nodes = append(s.nodes, s.start("node", name, "--name", name, "--join", s.address, "--simulate-gpus", "8", "--cpus", "64"))
}

func (s *site) living() (n int) {
	for _, node := range get(s.client.Nodes(ctx)) {
		if node.State == client.NodeAlive {
			n++
		}
	}
	return n
}

func (s *site) requireLiving(want int) {
	if n := s.living(); n != want {
		log.Fatalf("the head counts %d nodes as alive, and %d are; see %s", n, want, s.head.log)
	}
}

func (s *site) close() {
	must(s.client.Close())
	for _, d := range append(s.nodes, s.head) {
		d.kill()
	}
	s.port.Release()
	must(os.RemoveAll(s.dir))
}

// A daemon is a head or node process.
type daemon struct {
	name, dir, log string
	args, env      []string
	cmd            *exec.Cmd
}

func (s *site) start(program, name string, args ...string) *daemon {
	dir := filepath.Join(s.dir, name)
	d := &daemon{name: name, dir: dir, log: dir + ".log"}
	d.args = append([]string{filepath.Join(*bin, program), "--data-dir", dir, "--http", "127.0.0.1:0"}, args...)
	d.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "MUSTER_TOKEN=" + token}
	d.run()
	return d
}

// run starts a daemon, which may have run before.
func (d *daemon) run() {
	out := get(os.OpenFile(d.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	defer out.Close()
	d.cmd = exec.Command(d.args[0], d.args[1:]...)
	d.cmd.Env, d.cmd.Stderr, d.cmd.SysProcAttr = d.env, out, endsWithParent()
	must(d.cmd.Start())
}

func (d *daemon) kill() {
	_ = d.cmd.Process.Kill() // It may have been killed before.
	_ = d.cmd.Wait()
}

func (d *daemon) process() process { return process(d.cmd.Process.Pid) }
