package node

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/link/calls"
	"github.com/muster/muster/internal/machine/ports"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/node/joblog"
	"github.com/muster/muster/internal/node/reaper"
	"github.com/muster/muster/internal/observe/metrics"
	"github.com/muster/muster/internal/pb"
)

// launch is one run of one worker.
type launch struct {
	*node
	order  *pb.WorkerOrder
	ready  func(*pb.Reach)
	secret string
	// lastWord is what the worker's actor said of its own end.
	lastWord atomic.Pointer[pb.Exit]
	wasReady atomic.Bool
	// places holds, by peerKey, where the leader last said that a peer runs. It serves while there is no leader.
	places sync.Map
}

// runWorker is the node's contract.RunFunc.
func (n *node) runWorker(ctx context.Context, order *pb.WorkerOrder, ready func(*pb.Reach)) *pb.Exit {
	l := &launch{node: n, order: order, ready: ready}
	var revoke func()
	l.secret, revoke = n.local.issue(&ticket{identity: l.identity, announce: l.announced, publish: l.publish, find: l.find, flowed: l.flowed})
	defer revoke()
	n.workers.Add(1)
	defer n.workers.Add(-1)

	var exit *pb.Exit
	var err error
	if problem := order.Store.GetError(); problem != "" {
		exit = &pb.Exit{Code: 1, Cause: problem, Unstartable: true}
	} else if order.Program.Actor != "" && order.Program.Binary == "" && n.HostActor != nil {
		exit = l.runInProcess(ctx)
	} else if exit, err = l.runProcess(ctx); err != nil {
		exit = &pb.Exit{Code: 1, Cause: err.Error(), Unstartable: true}
	}
	if said := l.lastWord.Load(); said != nil {
		exit.Cause, exit.Tail, exit.Unstartable = said.Cause, said.Tail, said.Unstartable
	}
	exit.Cause = calls.ValidText(exit.Cause)
	exit.UnixNano = cmp.Or(exit.UnixNano, time.Now().UnixNano())
	n.Log.Info("worker ended", zap.String("group", order.Id.Group), zap.String("role", order.Role),
		zap.Uint32("rank", order.Rank), zap.String("cause", exit.Cause))
	cause := causeOf(ctx, exit)
	if n.health.excuse(ctx, order, exit) {
		cause = metrics.GPUFault
	}
	n.metrics.Exits.WithLabelValues(cause).Inc()
	return exit
}

func (l *launch) runInProcess(ctx context.Context) *pb.Exit {
	if err := l.HostActor(ctx, l.local.socket, l.secret); err != nil {
		return &pb.Exit{Code: 1, Cause: err.Error()}
	}
	return &pb.Exit{Cause: "stopped"}
}

// runProcess returns an error only if the worker could not be started.
func (l *launch) runProcess(ctx context.Context) (*pb.Exit, error) {
	order, program := l.order, l.order.Program
	w, release, err := l.workspaces.acquire(order.Log)
	if err != nil {
		return nil, err
	}
	defer release()
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(l.workspaces.prune)

	command := reaper.Command{Args: slices.Clone(program.Args), Hold: l.lifeline.file}
	if command.Dir, err = l.workingDir(ctx, w); err != nil {
		return nil, err
	}
	if program.Binary != "" {
		if command.Args[0], err = l.fetch(ctx, program.Binary); err != nil {
			return nil, err
		}
		command.Args = slices.Concat(program.Launcher, command.Args)
	} else if program.Actor != "" {
		return nil, errors.New("no binary was shipped for the actor")
	}
	reach := &pb.Reach{Host: mux.Host(l.self.Address), Ports: map[string]uint32{}}
	for _, name := range program.Ports {
		port, err := ports.Keep(mux.Host(l.Listen), l.WorkerPorts)
		if err != nil {
			return nil, err
		}
		defer port.Release()
		reach.Ports[name] = uint32(port.Number())
	}
	errorFile := l.errorFile(w)
	command.Env = l.environment(os.Environ(), command.Dir, errorFile, reach)

	from := joblog.Line{Group: order.Id.Group, Role: order.Role, Instance: int(order.Instance), Rank: int(order.Rank), Generation: order.Id.Generation}
	stdout := w.log.Writer(from)
	defer stdout.Close()
	from.Stderr = true
	stderr := w.log.Writer(from)
	defer stderr.Close()
	var tail joblog.Tail
	command.Stdout, command.Stderr = stdout, io.MultiWriter(stderr, &tail)

	oom := newOOMWitness(l.oomCounter().Kills, l.oomCounter().OwnCgroup)
	process, err := reaper.Start(command)
	if err != nil {
		return nil, err
	}
	l.Log.Info("worker started", zap.String("group", order.Id.Group), zap.String("role", order.Role),
		zap.Uint32("rank", order.Rank), zap.Int("pid", process.Pid()))
	if l.Started != nil {
		defer l.Started(process.Pid())()
	}
	confession := sync.OnceValue(func() time.Time { return writtenAt(errorFile) })
	defer context.AfterFunc(ctx, func() {
		confession() // What it records from here on is the stop's doing.
		process.Stop(l.Timing.Stop)
	})()
	defer context.AfterFunc(l.crash, func() { process.Stop(0) })()

	probing, stopProbing := context.WithCancel(ctx)
	defer stopProbing()
	tasks.Go(func() { oom.watch(probing) })
	if program.Actor == "" {
		tasks.Go(func() {
			if awaitPorts(probing, reach, program) {
				l.ready(reach)
			}
		})
	}
	ended := process.Wait()
	exit := &pb.Exit{Code: int32(ended.Code), Cause: ended.Cause, Tail: tail.String()}
	// These are a shell's codes for a command that cannot be run, and for one that is not found.
	exit.Unstartable = len(program.Launcher) > 0 && !l.wasReady.Load() && (exit.Code == 126 || exit.Code == 127)
	if ctx.Err() == nil { // A stop may end in a SIGKILL of the node's own.
		oom.testify(exit)
	}
	if at := confession(); exit.Code != 0 && !at.IsZero() {
		if exit.Confessed, exit.UnixNano = true, at.UnixNano(); ctx.Err() != nil {
			exit.Code, exit.Cause = 1, "recorded an error, and was stopped before it could exit"
		}
	}
	return exit, nil
}

// workingDir returns where the worker starts: in the shipped folder, else where
// it was submitted from if this machine has that path, else in an empty folder.
func (l *launch) workingDir(ctx context.Context, w *workspace) (string, error) {
	program := l.order.Program
	if program.Folder != "" {
		return w.folder(program.Folder, func() (string, error) { return l.fetch(ctx, program.Folder) })
	}
	if info, err := os.Stat(program.Dir); err == nil && info.IsDir() {
		return program.Dir, nil
	}
	return w.folder("", nil)
}

func (l *launch) identity() *pb.Identity {
	listen, advertise := mux.Host(l.Listen), mux.Host(l.self.Address)
	return &pb.Identity{
		Order: l.order, Node: l.Name, Token: l.Token, Heads: l.knownHeads(), Gpus: l.gpus(),
		ListenHost: listen, AdvertiseHost: advertise,
		DataListenHost: cmp.Or(l.DataHost, listen), DataAdvertiseHost: cmp.Or(l.DataHost, advertise),
		FirstPort: uint32(l.WorkerPorts.First), LastPort: uint32(l.WorkerPorts.Last), LinkMs: uint32(l.Timing.Link.Milliseconds()),
	}
}

func (l *launch) announced(announcement *pb.Announcement) {
	if announcement.Exit != nil {
		l.lastWord.Store(announcement.Exit)
	} else {
		l.wasReady.Store(true)
		l.ready(&pb.Reach{Host: mux.Host(l.self.Address), Link: announcement.Link})
	}
}
