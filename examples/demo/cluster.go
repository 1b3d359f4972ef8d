package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/muster/muster/client"
)

var nodeNames = []string{"a", "b", "c"}

// cluster is real head and node processes, on free ports and with a token of their own.
type cluster struct {
	bin, dir, token string
	// fail is called when a process ends, which is too early unless stop was called.
	fail      context.CancelCauseFunc
	processes []*process
}

type process struct {
	*exec.Cmd
	// ready has the address that the process listens on, once it serves the cluster.
	ready chan string
	ended chan struct{}
}

func (c *cluster) start(ctx context.Context, gpus allotment) (*client.Client, error) {
	c.token = rand.Text() + rand.Text()
	head, err := c.launch(ctx, "head", "head", nil, "--listen", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	fmt.Println("Started a head on", head)
	for i, name := range nodeNames {
		flags, env := gpus.give(i)
		if _, err := c.launch(ctx, "node", name, env, append(flags, "--join", head, "--name", name, "--cpus", "4")...); err != nil {
			return nil, err
		}
	}
	return client.Dial(ctx, client.WithAddress(head), client.WithToken(c.token))
}

// launch starts a process, and returns its address once it serves the cluster.
func (c *cluster) launch(ctx context.Context, binary, name string, env []string, args ...string) (string, error) {
	args = append(args, "--data-dir", filepath.Join(c.dir, name), "--log-format", "json")
	p := &process{Cmd: exec.Command(filepath.Join(c.bin, binary), args...), ready: make(chan string, 1), ended: make(chan struct{})}
	p.Env, p.SysProcAttr = slices.Concat(os.Environ(), env, []string{"MUSTER_TOKEN=" + c.token, "NCCL_SOCKET_IFNAME=lo"}), tiedToParent()
	log, err := p.StderrPipe()
	if err != nil {
		return "", err
	}
	if err := p.Start(); err != nil {
		return "", fmt.Errorf("%w; run `make demo`, which builds it", err)
	}
	c.processes = append(c.processes, p)
	go func() {
		defer close(p.ended)
		last := p.follow(bufio.NewScanner(log))
		_ = p.Wait() // ProcessState says the same.
		c.fail(fmt.Errorf("%s %s ended with %v; its last line: %s", binary, name, p.ProcessState, last))
	}()
	select {
	case address := <-p.ready:
		return address, nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// follow reads a process's log to its end, and returns the last line.
func (p *process) follow(log *bufio.Scanner) (last string) {
	var address string
	for log.Scan() {
		var entry struct{ Msg, Address string }
		if last = log.Text(); json.Unmarshal(log.Bytes(), &entry) != nil {
			continue
		}
		if strings.HasSuffix(entry.Msg, " is listening") {
			address = entry.Address
		} else if len(p.ready) == 0 && (entry.Msg == "leading the cluster" || entry.Msg == "joined the cluster") {
			p.ready <- address
		}
	}
	return last
}

// stop ends the nodes, and with them all workers, and then the head.
func (c *cluster) stop() {
	for _, p := range slices.Backward(c.processes) {
		_ = p.Process.Signal(syscall.SIGTERM) // It may have ended already.
		<-p.ended
	}
}
