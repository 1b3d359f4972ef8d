// Package local runs a head and its nodes on this machine: a Cluster for no longer than this process lives, or one in the Background.
package local

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// A Cluster is real processes on loopback, with free ports, a folder and a token of their own.
type Cluster struct {
	Address   string `json:"address"`
	Token     string `json:"-"`
	TokenFile string `json:"token_file"`
	// PIDs holds each node's process id, by its name.
	PIDs map[string]int `json:"pids"`

	binaries, folder string
	sweeper, head    *process
	nodes            []*process
}

// sweep removes the folder once it is told to stop, which the kernel does if this process is killed.
// The last workers may then still be writing there.
const sweep = `sweep() { rm -rf -- "$0" || { sleep 2; chmod -R u+rwx -- "$0"; rm -rf -- "$0"; }; exit; }
trap sweep TERM; read -r _; sweep`

// Start returns once every node has joined. binaries is the folder that holds head and node.
func Start(ctx context.Context, binaries string, nodes []Node) (*Cluster, error) {
	folder, err := os.MkdirTemp("", "muster-")
	if err != nil {
		return nil, fmt.Errorf("make the local cluster's folder: %w", err)
	}
	if folder, err = filepath.Abs(folder); err != nil {
		return nil, err
	}
	secret := make([]byte, 32)
	rand.Read(secret)
	c := &Cluster{Token: hex.EncodeToString(secret), TokenFile: filepath.Join(folder, "token"), PIDs: map[string]int{}, binaries: binaries, folder: folder}
	if err := c.start(ctx, nodes); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, nodes []Node) (err error) {
	if c.sweeper, err = startSweeper(c.folder); err != nil {
		return err
	}
	if err := os.WriteFile(c.TokenFile, []byte(c.Token+"\n"), 0o600); err != nil {
		return err
	}
	if c.head, err = c.launch("the head", "head", "head", nil, nil); err != nil {
		return err
	}
	if c.Address, err = c.head.await(ctx, leading); err != nil {
		return err
	}
	owner := ownerOfGPUs(nodes)
	for i, node := range nodes {
		name := node.name(i)
		if _, taken := c.PIDs[name]; taken {
			return invalidf("two nodes are named %q", name)
		}
		flags := append(node.flags(), "--name="+name, "--join="+c.Address)
		p, err := c.launch("node "+name, "node", "node-"+strconv.Itoa(i), flags, node.environment(i, i == owner))
		if err != nil {
			return err
		}
		c.nodes, c.PIDs[name] = append(c.nodes, p), p.pid()
	}
	for _, p := range c.nodes {
		if _, err := p.await(ctx, joined); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) launch(title, binary, folder string, flags, env []string) (*process, error) {
	flags = append(flags, "--listen=127.0.0.1:0", "--token-file="+c.TokenFile)
	return newDaemon(title, filepath.Join(c.binaries, binary), filepath.Join(c.folder, folder), flags, append(env, "MUSTER_TOKEN=")).start(syscall.SIGKILL)
}

// Watch has fail told of the end of the head, and of each node, even if Stop brings it about.
func (c *Cluster) Watch(fail func(error)) {
	for _, p := range append([]*process{c.head}, c.nodes...) {
		go func() { // Stop ends it.
			<-p.ended
			fail(p.failure())
		}()
	}
}

// Stop ends the nodes, and with them all workers, then the head, and removes the folder.
func (c *Cluster) Stop() {
	stop(c.nodes...)
	stop(c.head)
	_ = os.RemoveAll(c.folder) // The sweeper tries harder.
	stop(c.sweeper)
}
