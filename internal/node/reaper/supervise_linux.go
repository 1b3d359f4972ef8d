package reaper

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// busyPatience bounds the retries of a program that is open for writing. A
	// file that the caller has just written and closed stays so while any child
	// that it forked meanwhile has yet to exec.
	busyPatience = 2 * time.Second
	// killPatience is how long a process may survive SIGKILL before the worker's
	// standard error says that it is being waited for.
	killPatience = 10 * time.Second
)

// Catching these keeps the reaper alive. It also gives the worker the default for each, where one that is ignored
// would stay so across exec. Go's runtime catches and drops all others by itself, and each that is named costs a switch of threads.
var caught = []os.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGABRT, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV,
	syscall.SIGPIPE, syscall.SIGTERM, syscall.SIGSTKFLT, syscall.SIGCONT, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGSYS,
}

// The runtime keeps init on the main thread, which lives as long as the process.
// The worker's parent-death signal and signal mask both come from that thread.
func init() {
	if len(os.Args) == 1 && os.Args[0] == reaperName && os.Getenv(reaperVariable) != "" {
		supervise()
		syscall.Exit(0) // os.Exit would run the hooks of race and coverage builds.
	}
}

// supervise is the whole life of a reaper process.
func supervise() {
	for _, fd := range []int{ordersFD, reportsFD, holdFD} {
		syscall.CloseOnExec(fd)
	}
	orders := gob.NewDecoder(os.NewFile(ordersFD, "orders"))
	reports := gob.NewEncoder(os.NewFile(reportsFD, "reports"))
	_ = os.WriteFile("/proc/self/comm", []byte(reaperName), 0) // Else ps shows "exe".

	signal.Notify(make(chan os.Signal, 1), caught...)
	t := &tree{childEnded: make(chan os.Signal, 1)}
	signal.Notify(t.childEnded, syscall.SIGCHLD)

	var order launch
	if orders.Decode(&order) != nil {
		return
	}
	// A report fails only when the caller is dead, which the orders' end shows too.
	answer := startWorker(order)
	_ = reports.Encode(answer)
	if t.worker = answer.Pid; t.worker != 0 {
		t.watch(gracePeriods(orders))
		t.kill()
	}
	_ = reports.Encode(t.status)
}

func startWorker(order launch) launched {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return launched{Error: fmt.Sprintf("this system does not allow a child subreaper: %v", err)}
	}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil); err != nil {
		return launched{Error: fmt.Sprintf("clear the signal mask: %v", err)}
	}
	order.Mark.wear()
	defer courtOOMKiller()()
	for deadline := time.Now().Add(busyPatience); ; time.Sleep(10 * time.Millisecond) {
		worker := &exec.Cmd{
			Path: order.Path, Args: order.Args, Env: order.Env, Dir: order.Dir,
			Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
			// In a group of its own, a script's "kill -9 0" misses the reaper.
			SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
		}
		err := worker.Start()
		if err == nil {
			return launched{Pid: worker.Process.Pid}
		}
		if errno, _ := errors.AsType[syscall.Errno](err); errno != syscall.ETXTBSY || time.Now().After(deadline) {
			return launched{Errno: errno, Error: err.Error()}
		}
	}
}

// courtOOMKiller has the kernel, when memory runs out, take what this process starts before it takes the
// caller or a reaper, whose death would end other workers too. Where that is not allowed, size alone decides.
func courtOOMKiller() (undo func()) {
	const file, raise, most = "/proc/self/oom_score_adj", 500, 1000
	before, _ := os.ReadFile(file)
	score, _ := strconv.Atoi(strings.TrimSpace(string(before)))
	_ = os.WriteFile(file, []byte(strconv.Itoa(min(max(score, 0)+raise, most))), 0)
	return func() { _ = os.WriteFile(file, before, 0) }
}

// gracePeriods delivers the caller's Stop calls, and closes when the caller dies.
func gracePeriods(orders *gob.Decoder) <-chan time.Duration {
	periods := make(chan time.Duration)
	go func() {
		defer close(periods)
		var grace time.Duration
		for orders.Decode(&grace) == nil {
			periods <- grace
		}
	}()
	return periods
}

// tree is all that is below this reaper.
type tree struct {
	childEnded  chan os.Signal
	worker      int
	workerEnded bool
	status      syscall.WaitStatus // The worker's, once it has ended.
}

// watch returns when it is time to kill whatever is left.
func (t *tree) watch(stops <-chan time.Duration) {
	var graceOver <-chan time.Time
	for {
		select {
		case <-t.childEnded:
			if empty := t.reap(); empty || t.workerEnded && graceOver == nil {
				return
			}
		case grace := <-stops:
			if grace <= 0 { // No grace, or no caller.
				return
			}
			if graceOver == nil {
				t.terminate()
			}
			graceOver = time.After(grace)
		case <-graceOver:
			return
		}
	}
}

// reap collects the children that have ended. It reports whether none is left,
// which for a subreaper means no descendant either.
func (t *tree) reap() (empty bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil)
		if pid <= 0 {
			return errors.Is(err, syscall.ECHILD)
		}
		if pid == t.worker && !t.workerEnded {
			t.workerEnded, t.status = true, status
		}
	}
}

// terminate sends each process one SIGTERM, since many take a second as an order
// to skip their cleaning up. The worker must not have been reaped, so that its
// group's id is still its own.
func (t *tree) terminate() {
	members := t.members()
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGCONT} {
		_ = syscall.Kill(-t.worker, sig) // Unlike a list, this cannot miss a fork.
		for _, p := range members {
			if p.group != t.worker {
				p.signal(sig)
			}
		}
	}
}

// kill returns when the tree is empty, however long that takes: a process that is
// stuck in a driver still holds its GPU.
func (t *tree) kill() {
	self := os.Getpid()
	complain := time.After(killPatience)
	for pause := time.Millisecond; !t.reap(); pause = min(2*pause, time.Second) {
		members := t.members()
		for _, p := range members {
			// Killing groups catches what forks faster than /proc can be read. A
			// child's group id is safe to use until the child is reaped.
			if p.parent == self && p.group != self && p.group > 1 {
				_ = syscall.Kill(-p.group, syscall.SIGKILL)
			}
			p.signal(syscall.SIGKILL)
		}
		select {
		case <-t.childEnded:
		case <-time.After(pause):
		case <-complain:
			for _, p := range members {
				fmt.Fprintf(os.Stderr, "muster: waiting for process %d (%q), which SIGKILL has not ended: "+
					"it is stuck in the kernel, or runs as another user\n", p.pid, p.name)
			}
		}
	}
}

func (t *tree) members() []proc {
	self := os.Getpid()
	return family(listProcs(), func(p proc) bool { return p.parent == self })
}
