package local

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/internal/spec/yamlfile"
)

const (
	// badInput is the exit code of a head or node whose flags are wrong.
	badInput = 2
	// patience is longer than a node gives its workers to stop.
	patience = time.Minute

	// dataDirFlag begins a daemon's first argument, where the census looks for it.
	dataDirFlag = "--data-dir="

	// These are the messages with which a head and a node say that they are ready.
	leading = "leading the cluster"
	joined  = "joined the cluster"
)

type process struct {
	title, log string
	command    *exec.Cmd
	ended      chan struct{}
}

func invalidf(format string, args ...any) error { return yamlfile.Invalidf(format, args...) }

// elsewhere lists the variables of flags that would join a daemon to another cluster, or give it another's name, port or devices.
var elsewhere = []string{
	"MUSTER_CONFIG=", "MUSTER_PEERS=", "MUSTER_STANDBY=", "MUSTER_ADVERTISE=", "MUSTER_LISTEN=", "MUSTER_HTTP=", "MUSTER_HTTP_CERT=", "MUSTER_HTTP_KEY=",
	"MUSTER_SIMULATE_GPUS=", "MUSTER_SIMULATE_MACHINE=",
}

// newDaemon gives it a file for its log, since a pipe would fill while this process is suspended, and break when it ends.
func newDaemon(title, path, folder string, flags, env []string) *process {
	flags = slices.Concat([]string{dataDirFlag + folder, "--log-format=json"}, flags)
	if !strings.EqualFold(os.Getenv("MUSTER_LOG_LEVEL"), "debug") {
		flags = append(flags, "--log-level=info") // await needs those lines.
	}
	p := &process{title: title, log: folder + ".log", command: exec.Command(path, flags...)}
	p.command.Env = slices.Concat(os.Environ(), elsewhere, env)
	return p
}

// detach starts a daemon that outlives this process, and holds neither its terminal nor its folder.
func (p *process) detach() (*process, error) {
	p.command.Dir = "/"
	return p.start(0)
}

func startSweeper(folder string) (*process, error) {
	p := &process{title: "the shell that removes the folder", command: exec.Command("/bin/sh", "-c", sweep, folder)}
	p.command.Env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	if _, err := p.command.StdinPipe(); err != nil { // For it to wait on.
		return nil, err
	}
	return p.start(syscall.SIGTERM)
}

// start has the process get a signal when this one dies, unless that is 0, and none from the terminal.
func (p *process) start(whenOrphaned syscall.Signal) (*process, error) {
	if p.log != "" {
		file, err := os.Create(p.log)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		p.command.Stderr = file
	}
	p.command.SysProcAttr, p.ended = apart(whenOrphaned), make(chan struct{})
	started := make(chan error)
	go func() {
		defer close(p.ended)
		runtime.LockOSThread() // To the kernel, the parent is this thread.
		defer runtime.UnlockOSThread()
		err := p.command.Start()
		if started <- err; err == nil {
			_ = p.command.Wait() // ProcessState says the same.
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("cannot start %s of the local cluster: %w", p.title, err)
	}
	return p, nil
}

func (p *process) pid() int { return p.command.Process.Pid }

// await waits for a message in the log, and returns the address that the process listens on.
func (p *process) await(ctx context.Context, message string) (string, error) {
	for {
		if address, _, found := p.scan(message); found {
			return address, nil
		}
		select {
		case <-time.After(2 * time.Millisecond):
		case <-ctx.Done():
			_, last, _ := p.scan(message)
			return "", fmt.Errorf("waiting for %s of the local cluster to start: %w; its last line: %s", p.title, context.Cause(ctx), last)
		case <-p.ended:
			return "", p.failure()
		}
	}
}

// failure says why a process has ended.
func (p *process) failure() error {
	_, last, _ := p.scan("")
	cause, stated := causeIn(last)
	switch {
	case !stated:
		return fmt.Errorf("%s of the local cluster ended with %v; its last line: %s", p.title, p.command.ProcessState, last)
	case p.command.ProcessState.ExitCode() == badInput:
		return invalidf("%s of the local cluster: %s", p.title, cause)
	}
	return fmt.Errorf("%s of the local cluster ended with %v: %s", p.title, p.command.ProcessState, cause)
}

// causeIn reads the line in which a head or node says why it ends: an entry of its log, or else plain text.
func causeIn(line string) (cause string, stated bool) {
	var entry struct{ Level, Msg string }
	if json.Unmarshal([]byte(line), &entry) == nil {
		return entry.Msg, entry.Level == "error"
	}
	program, cause, _ := strings.Cut(line, ": ")
	return cause, program == "head" || program == "node"
}

func (p *process) scan(message string) (address, last string, found bool) {
	log, _ := os.ReadFile(p.log) // Without it, the process is not ready.
	for line := range bytes.Lines(log) {
		var entry struct{ Msg, Address string }
		if last = strings.TrimSpace(string(line)); json.Unmarshal(line, &entry) != nil {
			continue
		}
		if strings.HasSuffix(entry.Msg, " is listening") {
			address = entry.Address
		}
		found = found || entry.Msg == message
	}
	return address, last, found && address != ""
}

// stop ends processes together, and waits for them. It passes over those that were never started.
func stop(processes ...*process) {
	for _, p := range processes {
		if p != nil {
			_ = p.command.Process.Signal(syscall.SIGTERM) // It may have ended already.
			defer time.AfterFunc(patience, func() { _ = p.command.Process.Kill() }).Stop()
		}
	}
	for _, p := range processes {
		if p != nil {
			<-p.ended
		}
	}
}
