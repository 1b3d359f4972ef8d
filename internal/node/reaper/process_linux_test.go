package reaper

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/testkit"
)

func TestExit(t *testing.T) {
	for script, want := range map[string]Exit{
		"true":            {0, "exit code 0"},
		"exit 3":          {3, "exit code 3"},
		"kill -s USR1 $$": {138, "killed by SIGUSR1"},
	} {
		p := start(t, shell(script))
		if got := p.Wait(); got != want || p.Wait() != want {
			t.Errorf("%s: exit = %v, want %v", script, got, want)
		}
	}
}

func TestWorkerGetsItsArgumentsEnvironmentAndFolder(t *testing.T) {
	t.Setenv("OF_THE_CALLER", "leaked")
	dir := t.TempDir()
	write(t, dir, "bin/tool", "#!/bin/sh\necho \"$1|$A|$OF_THE_CALLER$MUSTER_REAPER|$$\"; [ -d bin ] && echo here >&2", 0o755)
	write(t, dir, "first/tool", "not executable", 0o644)
	for _, program := range []string{"tool", "./bin/tool", filepath.Join(dir, "bin/tool")} {
		var stdout, stderr bytes.Buffer
		p := start(t, Command{
			Args: []string{program, "a \xff b"}, Env: []string{"PATH=/none", "A=1", "A=2", "PATH=first:bin"},
			Dir: dir, Stdout: &stdout, Stderr: &stderr,
		})
		p.Wait()
		if want := fmt.Sprintf("a \xff b|2||%d\n", p.Pid()); stdout.String() != want || stderr.String() != "here\n" {
			t.Errorf("%s wrote %q and %q, want %q and \"here\"", program, &stdout, &stderr, want)
		}
	}
}

func TestOOMKillerPrefersTheWorkerToItsReaperAndCaller(t *testing.T) {
	p, out := startScript(t, "cat /proc/self/oom_score_adj; exec sleep 600")
	out.await(t, "\n")
	score := func(text string) int { n, _ := strconv.Atoi(strings.TrimSpace(text)); return n }
	own, _ := procFile(os.Getpid(), "oom_score_adj")
	reapers, _ := procFile(p.reaper.Process.Pid, "oom_score_adj")
	if worker := score(out.String()); worker < min(score(string(own))+500, 1000) || !bytes.Equal(own, reapers) {
		t.Errorf("the worker has %d, its reaper %q, and the caller %q", worker, reapers, own)
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestWaitDeliversOutputThatIsStillInThePipe(t *testing.T) {
	release, total := make(chan struct{}), 0
	c := shell("echo; sleep 0.05; head -c 50000 /dev/zero")
	c.Stdout = writerFunc(func(p []byte) (int, error) {
		<-release
		total += len(p)
		return len(p), nil
	})
	p := start(t, c)
	testkit.Eventually(t, "the reaper to be collected", func() bool { return p.reaper.Process.Signal(syscall.Signal(0)) != nil })
	close(release)
	if p.Wait(); total != 50001 {
		t.Errorf("got %d bytes of 50001", total)
	}
}

func TestFailingWriterDoesNotStallTheWorker(t *testing.T) {
	c := shell("head -c 1000000 /dev/zero")
	c.Stdout = writerFunc(func([]byte) (int, error) { return 0, syscall.ENOSPC })
	c.Stderr = c.Stdout // Functions cannot be compared, which must not panic.
	if exit := start(t, c).Wait(); exit.Code != 0 {
		t.Errorf("exit = %v", exit)
	}
}

func TestOneWriterKeepsTheOrderOfBothStreams(t *testing.T) {
	var both bytes.Buffer
	c := shell("echo 1; echo 2 >&2; echo 3; echo 4 >&2")
	c.Stdout, c.Stderr = &both, &both
	if start(t, c).Wait(); both.String() != "1\n2\n3\n4\n" {
		t.Errorf("output = %q", &both)
	}
}

func TestWaitReturnsThoughAnOutsiderHoldsTheOutputOpen(t *testing.T) {
	p, out := startScript(t, "echo up; exec sleep 600")
	out.await(t, "up")
	outsider, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/1", p.Pid()), os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer outsider.Close()
	p.Stop(0)
	if exit := p.Wait(); exit.Code != 137 {
		t.Errorf("exit = %v", exit)
	}
}

func TestStartWaitsForAProgramThatIsBeingWritten(t *testing.T) {
	f, err := os.OpenFile(write(t, t.TempDir(), "fresh", "#!/bin/sh\nexit 4\n", 0o755), os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	watch, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(watch)
	if _, err := unix.InotifyAddWatch(watch, f.Name(), unix.IN_CLOSE_NOWRITE); err != nil {
		t.Fatal(err)
	}
	started := make(chan error, 1)
	go func() {
		p, err := Start(Command{Args: []string{f.Name()}})
		if err == nil && p.Wait().Code != 4 {
			err = errors.New(p.Wait().Cause)
		}
		started <- err
	}()
	// Exec opens the file before it finds it busy, and closes it after.
	testkit.Eventually(t, "a first attempt", func() bool {
		n, _ := unix.Read(watch, make([]byte, 4096))
		return n > 0 || len(started) > 0
	})
	f.Close()
	if err := <-started; err != nil {
		t.Error(err)
	}
}

func TestStartSaysWhyItCannot(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "plain.py", "print(1)\n", 0o644)
	write(t, dir, "bare", "echo hello\n", 0o755)
	write(t, dir, "orphan", "#! /no/such/python -u\n", 0o755)
	write(t, dir, "windows", "#!/bin/sh\r\n", 0o755)
	write(t, dir, "mac", "\xcf\xfa\xed\xfe\x0c\x00\x00\x01", 0o755)
	write(t, dir, "loong", "\x7fELF"+strings.Repeat("\x00", 14)+"\x02\x01", 0o755)
	write(t, dir, "sub/tool", "", 0o644)
	if err := os.Symlink("/no/such/python3", filepath.Join(dir, "python")); err != nil {
		t.Fatal(err)
	}
	before, _ := os.ReadDir("/proc/self/fd")

	for _, c := range []struct {
		program, folder, want string
		is                    error
	}{
		{"absent", "", "not found in PATH (sub)", fs.ErrNotExist},
		{"./absent", "", dir + "/absent is not found", fs.ErrNotExist},
		{"bare", "", "write ./bare", fs.ErrNotExist},
		{"python train.py", "", "each argument separately", fs.ErrNotExist},
		{"./python", "", "link to /no/such/python3", fs.ErrNotExist},
		{"./plain.py", "", "not executable; run chmod +x", fs.ErrPermission},
		{"tool", "", "sub/tool is not executable", fs.ErrPermission},
		{"./sub", "", "is a folder", syscall.EISDIR},
		{"./bare", "", "does not start with #!", syscall.ENOEXEC},
		{"./orphan", "", `interpreter "/no/such/python"`, fs.ErrNotExist},
		{"./windows", "", "Unix line endings", fs.ErrNotExist},
		{"./mac", "", "built for macOS", syscall.ENOEXEC},
		{"./loong", "", "built for linux/loong64", syscall.ENOEXEC},
		{"/bin/sh", "gone", "gone does not exist", fs.ErrNotExist},
		{"/bin/sh", "bare", "bare is a file", syscall.ENOTDIR},
		{"a\x00b", "", "NUL byte", nil},
		{"", "", "empty command", nil},
	} {
		_, err := Start(Command{Args: []string{c.program}, Env: []string{"PATH=sub"}, Dir: filepath.Join(dir, c.folder)})
		if err == nil || !strings.Contains(err.Error(), c.want) || c.is != nil && !errors.Is(err, c.is) {
			t.Errorf("%q: error = %v, want %q and %v", c.program, err, c.want, c.is)
		}
	}
	if after, _ := os.ReadDir("/proc/self/fd"); len(after) > len(before) {
		t.Errorf("%d descriptors leaked", len(after)-len(before))
	}
}

func write(t *testing.T, dir, name, content string, mode fs.FileMode) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), mode)); err != nil {
		t.Fatal(err)
	}
	return path
}
