package reaper

import (
	"errors"
	"io"
	"os"
	"reflect"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// ends holds one side's ends of the pipes between a caller and its reaper.
type ends struct {
	orders, reports, stdout, stderr *os.File
}

func (e *ends) close() {
	for _, f := range []*os.File{e.orders, e.reports, e.stdout, e.stderr} {
		f.Close() // Harmless on a nil or closed file.
	}
}

// pipes is the caller's side, with the goroutines that copy the tree's output.
type pipes struct {
	ends
	copying sync.WaitGroup
}

// open makes the pipes and returns the reaper's ends. Both sides need closing,
// also after an error.
func (p *pipes) open(stdout, stderr io.Writer) (theirs ends, err error) {
	if theirs.orders, p.orders, err = os.Pipe(); err != nil {
		return theirs, err
	}
	if p.reports, theirs.reports, err = os.Pipe(); err != nil {
		return theirs, err
	}
	if p.stdout, theirs.stdout, err = os.Pipe(); err != nil {
		return theirs, err
	}
	p.copying.Go(func() { copyOutput(stdout, p.stdout) })
	if stdout == nil && stderr == nil || reflect.ValueOf(stdout).Comparable() && stdout == stderr {
		theirs.stderr = theirs.stdout // One pipe keeps the order, and calls the writer from one goroutine.
		return theirs, nil
	}
	if p.stderr, theirs.stderr, err = os.Pipe(); err != nil {
		return theirs, err
	}
	p.copying.Go(func() { copyOutput(stderr, p.stderr) })
	return theirs, nil
}

// close copies the output that is still in the pipes, and closes them. It does
// not wait for end of file, which never comes if the worker handed its output to
// a process outside the tree, as ssh does to a control master.
func (p *pipes) close() {
	_ = p.stdout.SetReadDeadline(time.Now()) // Fails only on a pipe that was not made.
	_ = p.stderr.SetReadDeadline(time.Now())
	p.copying.Wait()
	p.ends.close()
}

// copyOutput copies until end of file, or until the pipe's deadline and then
// what the pipe holds at that moment.
func copyOutput(w io.Writer, pipe *os.File) {
	if _, err := io.Copy(lenient{w}, pipe); !errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	held, err := unix.IoctlGetInt(int(pipe.Fd()), unix.TIOCINQ)
	if err == nil && pipe.SetReadDeadline(time.Time{}) == nil {
		_, _ = io.CopyN(lenient{w}, pipe, int64(held))
	}
}

// lenient hides a writer's failures, which must not stall the worker on a full pipe.
type lenient struct{ w io.Writer }

func (l lenient) Write(p []byte) (int, error) {
	if l.w != nil {
		_, _ = l.w.Write(p)
	}
	return len(p), nil
}
