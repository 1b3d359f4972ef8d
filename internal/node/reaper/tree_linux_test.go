package reaper

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/testkit"
)

func startScript(t *testing.T, script string) (*Process, *output) {
	t.Helper()
	c, out := shell(script), &output{}
	c.Stdout = out
	return start(t, c), out
}

// startCaller runs a script from another process, which holds a flock through its
// reaper. Locked reports whether that lock is still held.
func startCaller(t *testing.T, script string) (caller *exec.Cmd, out *output, locked func() bool) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "hold")
	tryLock := func() (*os.File, error) {
		f, err := os.Create(path)
		if err != nil {
			t.Fatal(err)
		}
		return f, syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	}
	hold, err := tryLock()
	if err != nil {
		t.Fatal(err)
	}
	defer hold.Close()

	caller, out = exec.Command("/proc/self/exe"), &output{}
	caller.Env = append(os.Environ(), callerVariable+"="+script)
	caller.Stdout, caller.Stderr, caller.ExtraFiles = out, os.Stderr, []*os.File{hold}
	if err := caller.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = caller.Process.Kill()
		_ = caller.Wait()
	})
	return caller, out, func() bool {
		f, err := tryLock()
		f.Close()
		return err != nil
	}
}

func TestTreeEndsWithTheWorker(t *testing.T) {
	p, out := startScript(t, family4+"wait")
	descendants := out.procs(t, 4)
	live(t, p.Pid()).signal(syscall.SIGKILL)
	if got, want := p.Wait(), (Exit{137, "killed by SIGKILL"}); got != want {
		t.Errorf("exit = %v, want %v", got, want)
	}
	wantGone(t, descendants)
}

func TestTreeEndsWithTheCallerAndHoldsTheLockUntilThen(t *testing.T) {
	caller, out, locked := startCaller(t, "echo $$"+family4+"wait")
	tree := out.procs(t, 5)
	reaper := live(t, tree[0].parent)

	reaper.signal(syscall.SIGSTOP) // Keeps the tree alive past the caller's death.
	testkit.Eventually(t, "the reaper to pause", func() bool { return paused(reaper) })
	if err := caller.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = caller.Wait()
	if !locked() {
		t.Error("the lock is free while the tree runs")
	}
	reaper.signal(syscall.SIGCONT)
	testkit.Eventually(t, "the lock", func() bool { return !locked() })
	wantGone(t, tree)
}

func paused(p proc) bool {
	status, _ := procFile(p.pid, "status")
	return strings.Contains(string(status), "State:\tT")
}

// strays follows family4 with three in sessions of their own, each with one tie left: the
// mark in its limits, the mark in its environment, and a parent.
const strays = `
	unmark='ulimit -S -x unlimited; exec sh -c "$0"'
	(setsid env -i sh -c "$stay" &)
	(setsid bash -c "$unmark" "$stay" &)
	(setsid env -i bash -c "$unmark" "$stay" & wait) &
`

func TestKilledReaperIsSweptUpAfterAndOthersAreSpared(t *testing.T) {
	other, otherOut := startScript(t, family4+"wait")
	bystanders := append(otherOut.procs(t, 4), live(t, other.Pid()))

	p, out := startScript(t, family4+strays+"wait")
	tree := append(out.procs(t, 7), live(t, p.Pid()))
	live(t, tree[7].parent).signal(syscall.SIGKILL)

	if exit := p.Wait(); exit.Code != 137 || !strings.Contains(exit.Cause, "its reaper died") {
		t.Errorf("exit = %v", exit)
	}
	wantGone(t, tree)
	for _, b := range bystanders {
		if !b.running() {
			t.Errorf("process %d of another tree was killed", b.pid)
		}
	}
}

func TestWorkerDiesWhenCallerAndReaperAreBothKilled(t *testing.T) {
	caller, out, _ := startCaller(t, "echo $$; exec sleep 600")
	worker := out.procs(t, 1)[0]
	frozen := live(t, caller.Process.Pid)
	frozen.signal(syscall.SIGSTOP) // So that it cannot sweep.
	testkit.Eventually(t, "the caller to pause", func() bool { return paused(frozen) })
	live(t, worker.parent).signal(syscall.SIGKILL)
	testkit.Eventually(t, "the worker to die", func() bool { return !worker.running() })
}

func TestSweepEndsWhatAKilledCallerAndReaperLeftAndNothingElse(t *testing.T) {
	_, otherOut, _ := startCaller(t, family4+"wait")
	bystanders := otherOut.procs(t, 4)

	caller, out, locked := startCaller(t, "echo $$"+family4+strays+"wait")
	tree := out.procs(t, 8)
	frozen := live(t, caller.Process.Pid)
	frozen.signal(syscall.SIGSTOP)
	testkit.Eventually(t, "the caller to pause", func() bool { return paused(frozen) })
	live(t, tree[0].parent).signal(syscall.SIGKILL)
	frozen.signal(syscall.SIGKILL)
	testkit.Eventually(t, "the lock", func() bool { return !locked() })

	hold, err := os.Open(caller.ExtraFiles[0].Name())
	if err != nil {
		t.Fatal(err)
	}
	defer hold.Close()
	found := 0
	if err := Sweep(t.Context(), hold, func(int, string) { found++ }); err != nil || found < 7 {
		t.Errorf("the sweep found %d processes of 7 (%v)", found, err)
	}
	wantGone(t, tree)
	for _, b := range bystanders {
		if !b.running() {
			t.Errorf("process %d of another caller was killed", b.pid)
		}
	}
}

func TestStopWakesAPausedReaper(t *testing.T) {
	p, _ := startScript(t, "exec sleep 600")
	worker := live(t, p.Pid())
	reaper := live(t, worker.parent)
	reaper.signal(syscall.SIGSTOP)
	testkit.Eventually(t, "the reaper to pause", func() bool { return paused(reaper) })
	p.Stop(time.Hour)
	testkit.Eventually(t, "the worker to end", func() bool { return !worker.running() })
}

func TestReaperOutlastsSignalsThatCanBeCaught(t *testing.T) {
	p, _ := startScript(t, `for s in TERM INT HUP QUIT USR1; do kill -s $s $PPID; done; sleep 0.1; exit 7`)
	if exit := p.Wait(); exit.Code != 7 {
		t.Errorf("exit = %v, want the worker's own", exit)
	}
}

func TestTreeThatKeepsForkingIsEmptied(t *testing.T) {
	p, out := startScript(t, `
		setsid sh -c 'echo $$; i=0; while [ $((i+=1)) -le 300 ]; do (sleep 60 &); done; sleep 60' &
		wait`)
	session := out.procs(t, 1)[0].pid
	members := func() []proc {
		return family(listProcs(), func(p proc) bool { return p.session == session })
	}
	testkit.Eventually(t, "some forks", func() bool { return len(members()) > 20 })
	p.Stop(0)
	p.Wait()
	wantGone(t, members())
}

func TestStopLetsEveryProcessFinishAfterTheWorkerHasEnded(t *testing.T) {
	p, out := startScript(t, `
		worker=$$; export worker
		save='while kill -0 $worker; do sleep 0.01; done; sleep 0.1; echo saved; exit'; export save
		run='trap "$save" TERM; echo $$; while :; do sleep 0.01; done'
		sh -c "$run" &
		setsid sh -c "$run" &
		wait`)
	out.procs(t, 2)
	p.Stop(time.Hour)
	if got, want := p.Wait(), (Exit{143, "killed by SIGTERM"}); got != want {
		t.Errorf("exit = %v, want %v", got, want)
	}
	if n := strings.Count(out.String(), "saved"); n != 2 {
		t.Errorf("%d of 2 processes saved their state", n)
	}
}

func TestStopWakesAPausedWorker(t *testing.T) {
	p, _ := startScript(t, `trap "exit 9" TERM; kill -s STOP $$; exit 1`)
	worker := live(t, p.Pid())
	testkit.Eventually(t, "the worker to pause", func() bool { return paused(worker) })
	p.Stop(time.Hour)
	if exit := p.Wait(); exit.Code != 9 {
		t.Errorf("exit = %v, want that of its handler", exit)
	}
}

func TestShortestGraceWins(t *testing.T) {
	p, out := startScript(t, `trap "echo term" TERM`+family4+"while :; do wait; done")
	descendants := out.procs(t, 4)
	p.Stop(time.Hour)
	out.await(t, "term")
	p.Stop(50 * time.Millisecond)
	p.Stop(time.Hour)
	if exit := p.Wait(); exit.Code != 137 {
		t.Errorf("exit = %v, want SIGKILL", exit)
	}
	wantGone(t, descendants)
	if n := strings.Count(out.String(), "term"); n != 1 {
		t.Errorf("the worker got SIGTERM %d times", n)
	}
}

func TestWorkerStartsWithDefaultSignals(t *testing.T) {
	_, out, _ := startCaller(t, "exec grep -E '^Sig(Blk|Ign)' /proc/self/status")
	out.await(t, "SigIgn")
	// Signals 32 to 34 are the C library's own. It leaves them ignored in what make starts, and Go does not touch them.
	const libc = 0b111 << 31
	var blocked, ignored uint64
	if _, err := fmt.Sscanf(out.String(), "SigBlk:\t%x\nSigIgn:\t%x\n", &blocked, &ignored); err != nil || blocked != 0 || ignored&^libc != 0 {
		t.Errorf("the worker has\n%s(%v)", out.String(), err)
	}
}

func TestWorkerInheritsOnlyItsStandardStreams(t *testing.T) {
	_, out, _ := startCaller(t, `for fd in 3 4 5; do [ -e /proc/$$/fd/$fd ] && echo $fd; done; readlink /proc/$$/fd/0`)
	out.await(t, "/")
	if got := out.String(); got != "/dev/null\n" {
		t.Errorf("extra descriptors and standard input: %q", got)
	}
}
