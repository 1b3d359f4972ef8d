//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/bench/peers/party"
)

// patience is how long any one order or command may take. Ray needs a minute to give a hung node up.
const patience = 3 * time.Minute

// A team is the processes of one contender. After its first failure it does nothing more,
// so a contender gives its orders in a row, and the trial looks for an error afterwards.
type team struct {
	*bench
	// folder is the team's home and temporary folder, and holds the log.
	folder    string
	log       *os.File
	processes processes

	ctx  context.Context
	fail context.CancelCauseFunc
}

func (b *bench) newTeam() *team {
	t := &team{bench: b}
	t.ctx, t.fail = context.WithCancelCause(context.Background())
	var err error
	if t.folder, err = os.MkdirTemp("", "b"); err == nil { // Ray's sockets need a short path.
		t.log, err = os.Create(filepath.Join(t.folder, "log"))
	}
	t.check(err)
	return t
}

func (t *team) check(err error) {
	if err != nil {
		t.fail(err)
	}
}

func (t *team) require(holds bool, format string, args ...any) {
	if !holds {
		t.fail(fmt.Errorf(format, args...))
	}
}

func (t *team) err() error { return context.Cause(t.ctx) }

func (t *team) lastWords() string {
	text, _ := os.ReadFile(filepath.Join(t.folder, "log")) // Without it, there is only less to say.
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return lines[len(lines)-1]
}

// command is killed when the team fails. It finds the peers' programs and libraries first.
func (t *team) command(args ...string) *exec.Cmd {
	libraries, _ := filepath.Glob(filepath.Join(t.peers, "debian/usr/lib/*-linux-gnu")) // The pattern is well formed.
	command := exec.CommandContext(t.ctx, "env", args...)
	command.Dir, command.Stderr = t.folder, t.log
	command.Env = append(os.Environ(), "HOME="+t.folder, "TMPDIR="+t.folder, "RAY_USAGE_STATS_ENABLED=0")
	if t.peers != "" {
		command.Env = append(command.Env, "LD_LIBRARY_PATH="+strings.Join(libraries, ":"),
			"PATH="+filepath.Dir(t.python)+":"+filepath.Join(t.peers, "debian/usr/bin")+":"+os.Getenv("PATH"))
	}
	return command
}

// watch fails the team unless the result is called in time.
func (t *team) watch(what string) (done func() bool) {
	return time.AfterFunc(patience, func() { t.fail(fmt.Errorf("%s took more than %v", what, patience)) }).Stop
}

// output runs a command to its end.
func (t *team) output(args ...string) []byte {
	defer t.watch(args[0])()
	out, err := t.command(args...).Output()
	t.require(err == nil, "%s: %v: %s", args[0], err, t.lastWords())
	return out
}

func (b *bench) inGo() []string {
	self, _ := os.Executable() // Linux always knows it.
	return []string{self, "-party", "-profiles=" + b.profiles}
}

func (b *bench) inPython(script string, args ...string) []string {
	return append([]string{b.python, filepath.Join(b.parties, script)}, args...)
}

// alone wraps a command in namespaces that hold only loopback, and in which all that it starts ends with it.
func alone(command []string) []string {
	return slices.Concat([]string{
		"unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c", `ip link set lo up && "$@"; exit $?`, "sh",
	}, command)
}

// A process is a party that takes orders.
type process struct {
	team    *team
	command *exec.Cmd
	client  *rpc.Client
}

func (t *team) start(args []string) *process {
	p := &process{team: t, command: t.command(args...)}
	in, inErr := p.command.StdinPipe()
	out, outErr := p.command.StdoutPipe()
	if t.check(errors.Join(inErr, outErr, p.command.Start())); t.err() == nil {
		p.client, t.processes = jsonrpc.NewClient(party.Pipes{Reader: out, WriteCloser: in}), append(t.processes, p)
	}
	return p
}

// call gives an order. The argument and the reply may be nil.
func (p *process) call(method string, argument, reply any) {
	if p.team.err() != nil {
		return
	}
	if argument == nil {
		argument = party.None{}
	}
	defer p.team.watch(method)()
	err := p.client.Call(method, argument, reply)
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, rpc.ErrShutdown) {
		err = fmt.Errorf("the process ended: %s", p.team.lastWords())
	}
	p.team.require(err == nil, "%s: %v", method, err)
}

type processes []*process

// each does something to all at once, and waits.
func (ps processes) each(do func(i int, p *process)) {
	var all sync.WaitGroup
	for i, p := range ps {
		all.Go(func() { do(i, p) })
	}
	all.Wait()
}

func (ps processes) call(method string, argument any) {
	ps.each(func(_ int, p *process) { p.call(method, argument, nil) })
}

// signal reaches the processes, and all that they have started.
func (t *team) signal(signal syscall.Signal) {
	for _, p := range t.processes {
		for _, pid := range party.Tree(p.command.Process.Pid) {
			_ = syscall.Kill(pid, signal) // It may have ended.
		}
	}
}

// stop ends the processes, and returns the team's first failure.
func (t *team) stop() error {
	err := t.err()
	t.signal(syscall.SIGCONT)
	defer t.watch("stopping")()
	t.processes.each(func(_ int, p *process) {
		p.client.Close()
		_ = p.command.Wait() // Its work has been checked.
	})
	t.fail(nil)
	t.log.Close()
	return errors.Join(err, os.RemoveAll(t.folder))
}
