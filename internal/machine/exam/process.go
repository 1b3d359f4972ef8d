package exam

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/internal/release"
)

const (
	// maxLine bounds a reply.
	maxLine = 1 << 20
	// lastWords bounds what is kept of an examiner's standard error.
	lastWords = 300
	// deathTime is how long a killed examiner is waited for. One that is stuck in a driver outlives SIGKILL.
	deathTime = time.Second
)

// A Process is a running examiner. It ends by itself when its parent does, since its input then closes.
type Process struct {
	cmd     *exec.Cmd
	input   io.Writer
	replies chan []byte
	closing chan struct{}
	close   sync.Once
	// ended is closed once the process is gone, and end then says how it went.
	ended chan struct{}
	end   error
}

// Beside returns the path of another of Muster's commands, in the folder of the running one.
func Beside(name string) string {
	own, _ := os.Executable() // Without it, the path is of no file, and Start says so.
	return filepath.Join("/", filepath.Dir(own), name)
}

// Start runs a program that calls [Serve], as an examiner with a worker's environment.
func Start(program string, env []string, setting Setting) (*Process, error) {
	text, err := json.Marshal(setting)
	if err != nil {
		return nil, err
	}
	p := &Process{cmd: exec.Command(program, flag, string(text)), replies: make(chan []byte), closing: make(chan struct{}), ended: make(chan struct{})}
	p.cmd.Env = append(slices.Clone(env), "CUDA_DEVICE_ORDER=PCI_BUS_ID")
	var said firstBytes
	p.cmd.Stderr, p.cmd.WaitDelay = &said, deathTime
	if p.input, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	// Replies have a pipe of their own, since libraries print to standard output.
	output, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	p.cmd.ExtraFiles = []*os.File{theirs}
	if err := p.cmd.Start(); err != nil {
		output.Close()
		return nil, err
	}
	go func() {
		defer close(p.ended)
		defer output.Close()
		lines := bufio.NewScanner(output)
		for lines.Buffer(nil, maxLine); lines.Scan(); {
			select {
			case p.replies <- slices.Clone(lines.Bytes()):
			case <-p.closing:
			}
		}
		output.Close()
		_ = p.cmd.Wait() // Its state says more.
		first, _, _ := strings.Cut(strings.TrimSpace(string(said)), "\n")
		if p.end = fmt.Errorf("its process ended with %v", p.cmd.ProcessState); first != "" {
			p.end = fmt.Errorf("%w: %s", p.end, strings.ToValidUTF8(first, "?"))
		}
	}()
	return p, nil
}

// Exchange sends a request, and waits for its reply. After an error, only Close is of use.
func (p *Process) Exchange(ctx context.Context, request []byte) ([]byte, error) {
	defer context.AfterFunc(ctx, p.Close)()
	_, _ = p.input.Write(append(request, '\n')) // If it has ended, that is told below.
	select {
	case reply := <-p.replies:
		return reply, nil
	case <-p.ended:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return nil, p.end
}

// Ask is a request and its reply, through a function such as [Process.Exchange]. A step that failed is not its error.
func Ask(ctx context.Context, exchange func(context.Context, []byte) ([]byte, error), request Request) (reply Reply, err error) {
	request.Release = release.Own
	line, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	if line, err = exchange(ctx, line); err == nil {
		err = json.Unmarshal(line, &reply)
	}
	return reply, err
}

// Ended is closed once the process is gone.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// Close kills the process, and waits a moment for its end.
func (p *Process) Close() {
	p.close.Do(func() {
		close(p.closing)
		_ = p.cmd.Process.Kill() // It may have ended.
		select {
		case <-p.ended:
		case <-time.After(deathTime):
		}
	})
}

// firstBytes keeps the start of what is written, where a crash names its cause.
type firstBytes []byte

func (b *firstBytes) Write(data []byte) (int, error) {
	*b = append(*b, data[:min(len(data), lastWords-len(*b))]...)
	return len(data), nil
}
