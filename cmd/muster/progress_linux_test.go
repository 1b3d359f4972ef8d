package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/clustertest"
)

// pseudoTerminal returns what a command writes to, and where that can be read.
func pseudoTerminal(t *testing.T, columns uint16) (terminal, screen *os.File) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	t.Cleanup(func() { screen.Close() })
	fd := int(screen.Fd())
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	check(err)
	check(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	check(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns}))
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	return terminal, screen
}

// waitOnTerminal runs a job that has no place until something has been said of that, and returns all that the terminal got.
func waitOnTerminal(t *testing.T, term string) string {
	t.Setenv("TERM", term)
	s := shell{t, clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(1, 1)}).Context()}
	s.muster(0, "group create -f", s.file("name: holder\nbundles: [{GPU: 1}]"))
	terminal, screen := pseudoTerminal(t, 50)
	code := make(chan int, 1)
	go func() {
		defer terminal.Close()
		code <- s.run(terminal, terminal, strings.Fields("run --name j --gpus 1 --wait 1m echo hello"))
	}()
	var shown strings.Builder
	for !strings.Contains(shown.String(), `"holder" holds`) {
		if _, err := io.CopyN(&shown, screen, 1); err != nil {
			t.Fatalf("%v after %q", err, &shown)
		}
	}
	s.muster(0, "group remove holder")
	_, _ = io.Copy(&shown, screen) // It ends with an error when the terminal is closed.
	if got := <-code; got != 0 {
		t.Fatalf("it exited with %d after %q", got, &shown)
	}
	return shown.String()
}

func TestWaitIsOneRedrawnLineOnATerminal(t *testing.T) {
	shown := waitOnTerminal(t, "xterm")
	drawn := regexp.MustCompile(`muster: [^\r\n]*\(\d+s\)\r\x1b\[K`).FindAllString(shown, -1)
	for _, line := range drawn {
		if len(line)-len("\r\x1b[K") >= 50 {
			t.Errorf("%q would wrap", line)
		}
	}
	left := shown[strings.LastIndexAny(shown, "\r\n")+1:]
	if len(drawn) == 0 || !strings.Contains(shown, "\x1b[K[0] hello\r\n") || left != "" && left != "\x1b[K" {
		t.Errorf("the terminal got %q", shown)
	}
}

func TestWaitIsAPlainLineOnADumbTerminal(t *testing.T) {
	if shown := waitOnTerminal(t, "dumb"); strings.Contains(shown, "\x1b") || !strings.Contains(shown, "\r\n[0] hello\r\n") {
		t.Errorf("the terminal got %q", shown)
	}
}
