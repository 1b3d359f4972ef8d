package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"syscall"

	"github.com/muster/muster/internal/datadir/durable"
)

// ErrOtherPlan reports a background cluster that already runs, and not as was asked.
var ErrOtherPlan = errors.New("the local cluster already runs with other flags")

const (
	headName   = "head"
	recordFile = "cluster.json"
	// recordFormat is the version of that file.
	recordFormat = 1
)

// A Plan says what a background cluster is made of.
type Plan struct {
	// Listen and HTTP are the head's flags.
	Listen string `json:"listen"`
	HTTP   string `json:"http"`
	Nodes  []Node `json:"nodes"`
}

// A Record describes a background cluster that has been ready.
type Record struct {
	Plan
	// Address is what the nodes dial.
	Address   string `json:"address"`
	TokenFile string `json:"token_file"`
}

// storedRecord is the content of recordFile.
type storedRecord struct {
	Format int `json:"format"`
	Record
}

// Background is this user's cluster on this machine, which outlives the process that starts it. One process at a time has it open.
type Background struct {
	// Folder holds the data folders, and a log beside each.
	Folder string
	lock   *os.File
}

// OpenBackground waits until no other process has the cluster open.
func OpenBackground(ctx context.Context) (*Background, error) {
	folder, err := backgroundFolder()
	if err != nil {
		return nil, fmt.Errorf("make the local cluster's folder: %w; set XDG_STATE_HOME to a folder that this user can write to", err)
	}
	lock, err := os.OpenFile(filepath.Join(folder, "LOCK"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return &Background{folder, lock}, nil
		} else if !errors.Is(err, syscall.EWOULDBLOCK) || !pause(ctx) {
			lock.Close()
			return nil, errors.Join(context.Cause(ctx), fmt.Errorf("lock %s: %w; it must be on a local disk, which XDG_STATE_HOME can name", folder, err))
		}
	}
}

// backgroundFolder is named for the host, since machines often share a home folder. The census needs it spelt one way.
func backgroundFolder() (string, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		state = filepath.Join(home, ".local", "state")
	}
	host, err := os.Hostname()
	if err != nil {
		return "", err
	}
	folder, err := filepath.Abs(filepath.Join(state, "muster", host))
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(folder)
}

// Close lets another process open the cluster, which runs on.
func (b *Background) Close() error { return b.lock.Close() }

// Up starts what does not run, and returns how many processes that was once they are ready. If it fails, it stops those again.
//
// Without insist, a cluster that runs or has crashed keeps its own plan. With it, one that runs by another plan is ErrOtherPlan.
func (b *Background) Up(ctx context.Context, wanted Record, insist bool) (record Record, started int, err error) {
	running, err := census(b.Folder)
	if err != nil {
		return record, 0, err
	}
	record, known, err := b.load()
	switch {
	case err != nil:
		return record, 0, err
	case !known: // What runs is from a start that was cut short.
		if err := b.stop(ctx, running); err != nil {
			return record, 0, err
		}
		record, running = wanted, nil
	case len(running) == 0 && insist:
		record = wanted
	case len(running) == 0:
		record.Address, record.TokenFile = "", wanted.TokenFile
	case insist && !reflect.DeepEqual(record.Plan, wanted.Plan):
		return record, 0, ErrOtherPlan
	}
	processes, err := b.start(ctx, &record, running)
	if err == nil {
		err = b.save(record)
	}
	if err != nil {
		for _, p := range slices.Backward(processes) {
			stop(p)
		}
	}
	return record, len(processes), err
}

// start returns the processes that it started, even if it fails.
func (b *Background) start(ctx context.Context, record *Record, running []daemon) (started []*process, err error) {
	keepFilesFromChildren()
	programs := map[string]string{}
	launch := func(title, kind, name string, flags, env []string) (p *process, err error) {
		if slices.ContainsFunc(running, func(d daemon) bool { return d.name == name }) {
			return nil, nil
		}
		if programs[kind] == "" {
			if programs[kind], err = findProgram(ctx, kind); err != nil {
				return nil, err
			}
		}
		folder := filepath.Join(b.Folder, name)
		_ = os.Rename(folder+".log", folder+".log.1") // It may say why the last one ended.
		if p, err = newDaemon(title, programs[kind], folder, append(flags, "--token-file="+record.TokenFile), env).detach(); err == nil {
			started = append(started, p)
		}
		return p, err
	}

	head, err := launch("the head", "head", headName, []string{"--listen=" + record.listen(), "--http=" + record.HTTP}, nil)
	if head != nil {
		record.Address, err = head.await(ctx, leading)
	}
	if err != nil {
		return started, err
	}
	owner := ownerOfGPUs(record.Nodes)
	for i, node := range record.Nodes {
		name := node.name(i)
		if _, err := launch("node "+name, "node", name, append(node.flags(), "--name="+name, "--join="+record.Address), node.environment(i, i == owner)); err != nil {
			return started, err
		}
	}
	for _, p := range started {
		if p != head {
			if _, err := p.await(ctx, joined); err != nil {
				return started, err
			}
		}
	}
	return started, nil
}

// listen brings a head that took a free port back on the one that its nodes know.
func (r Record) listen() string {
	host, _, _ := net.SplitHostPort(r.Listen)
	if _, port, err := net.SplitHostPort(r.Address); err == nil {
		return net.JoinHostPort(host, port)
	}
	return r.Listen
}

// load returns the record if there is one that can be read. It fails only for that of a newer release.
func (b *Background) load() (record Record, known bool, err error) {
	path := filepath.Join(b.Folder, recordFile)
	data, _ := os.ReadFile(path)
	var stored storedRecord
	known = json.Unmarshal(data, &stored) == nil // A field of another type does not keep it from reading the format.
	if stored.Format > recordFormat {
		return record, false, fmt.Errorf("%s: a newer Muster wrote it (format %d, and this one reads up to %d); use that release, or set XDG_STATE_HOME to another folder",
			path, stored.Format, recordFormat)
	}
	return stored.Record, known, nil
}

func (b *Background) save(record Record) error {
	data, err := json.Marshal(storedRecord{recordFormat, record})
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(b.Folder, recordFile), data)
}

// keepFilesFromChildren covers the files that this process inherited. One may be a pipe whose reader waits for its end.
func keepFilesFromChildren() {
	entries, _ := os.ReadDir("/proc/self/fd") // The census has read /proc.
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}

// Down stops the cluster, and returns how many processes it had. It removes the ledger, so that the
// next cluster runs none of this one's jobs. The nodes' folders stay: jobs may have left results there.
func (b *Background) Down(ctx context.Context) (stopped int, err error) {
	if _, _, err := b.load(); err != nil {
		return 0, err
	}
	running, err := census(b.Folder)
	if err != nil {
		return 0, err
	}
	if err := b.stop(ctx, running); err != nil {
		return 0, err
	}
	if err := os.Remove(filepath.Join(b.Folder, recordFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	return len(running), os.RemoveAll(filepath.Join(b.Folder, headName))
}

// stop ends the nodes, and with them all workers, and then the head.
func (b *Background) stop(ctx context.Context, running []daemon) error {
	nodes := slices.DeleteFunc(slices.Clone(running), func(d daemon) bool { return d.name == headName })
	if err := end(ctx, b.Folder, nodes); err != nil {
		return err
	}
	return end(ctx, b.Folder, running)
}
