package reaper

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/testkit"
)

// callerVariable makes the test binary a caller that a test can kill. It holds the
// script to run; descriptor 3 is the file to hold.
const callerVariable = "REAPER_TEST_CALLER"

func TestMain(m *testing.M) {
	if script := os.Getenv(callerVariable); script != "" {
		actAsCaller(script)
	}
	goleak.VerifyTestMain(m)
}

// actAsCaller starts a worker from a process with the signal state that nohup or a
// careless service manager leaves.
func actAsCaller(script string) {
	runtime.LockOSThread()
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTTOU, syscall.SIGPIPE)
	var blocked unix.Sigset_t
	blocked.Val[0] = 1 << (syscall.SIGUSR1 - 1)
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, nil); err != nil {
		panic(err)
	}
	syscall.CloseOnExec(3)
	c := shell(script)
	c.Stdout, c.Stderr, c.Hold = os.Stdout, os.Stderr, os.NewFile(3, "hold")
	p, err := Start(c)
	if err != nil {
		panic(err)
	}
	syscall.Exit(p.Wait().Code)
}

// family4 is a script that leaves four descendants that ignore SIGTERM, each of
// which prints its id: a child, one in a new session, an orphan in a new session,
// and an orphan with an empty environment.
const family4 = `
	stay='trap "" TERM; echo $$; exec sleep 600'
	sh -c "$stay" &
	setsid sh -c "$stay" &
	(setsid sh -c "$stay" &)
	(env -i sh -c "$stay" &)
`

func shell(script string) Command {
	return Command{Args: []string{"sh", "-c", script}, Env: []string{"PATH=" + os.Getenv("PATH")}}
}

// start runs a command, and makes sure that it has ended when the test does.
func start(t *testing.T, c Command) *Process {
	t.Helper()
	p, err := Start(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.Stop(0)
		p.Wait()
	})
	return p
}

// output is a stream that a test reads as it is written.
type output struct{ testkit.Buffer }

func (o *output) await(t *testing.T, text string) {
	t.Helper()
	testkit.Eventually(t, "the output "+text, func() bool { return strings.Contains(o.String(), text) })
}

// procs waits for n lines, and returns the live processes that they name.
func (o *output) procs(t *testing.T, n int) []proc {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint(n, " process ids"), func() bool { return strings.Count(o.String(), "\n") >= n })
	var procs []proc
	for lines := bufio.NewScanner(strings.NewReader(o.String())); len(procs) < n && lines.Scan(); {
		pid, _ := strconv.Atoi(lines.Text())
		procs = append(procs, live(t, pid))
	}
	return procs
}

// live returns a running process that the test has started, and kills it at the end
// should the code under test have failed to.
func live(t *testing.T, pid int) proc {
	t.Helper()
	p, ok := readProc(pid)
	if !ok || p.ended {
		t.Fatalf("process %d is not running", pid)
	}
	t.Cleanup(func() { p.signal(syscall.SIGKILL) })
	return p
}

func (p proc) running() bool {
	now, ok := readProc(p.pid)
	return ok && now.identity == p.identity && !now.ended
}

func wantGone(t *testing.T, procs []proc) {
	t.Helper()
	for _, p := range procs {
		if p.running() {
			t.Errorf("process %d (%s) is still running", p.pid, p.name)
		}
	}
}
