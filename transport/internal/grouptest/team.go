package grouptest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/transport/store"
)

const seatVariable = "MUSTER_GROUPTEST_SEAT"

// An order has a process play a scenario. It answers with what went wrong, or "".
type order struct {
	Scenario string
	// Serial differs for each order.
	Serial int
}

// A team is the processes of one size of group. They play one scenario after another, until one fails.
type team struct {
	root    *testing.T
	subject Subject
	size    int

	store     *store.Server
	processes []*process
	serial    int
}

type process struct {
	command *exec.Cmd
	orders  io.WriteCloser
	answers *os.File
}

func (m *team) play(t *testing.T, s scenario) {
	if err := m.complete(); err != nil {
		t.Fatal(err)
	}
	m.serial++
	for _, p := range m.processes {
		if err := json.NewEncoder(p.orders).Encode(order{s.name, m.serial}); err != nil {
			t.Error(err)
		}
	}
	answers, awaited := make(chan error, m.size), 0
	for i, p := range m.processes {
		if !s.fatal || i != victim(m.size) {
			awaited++
			go func() { answers <- p.answer(i) }()
		}
	}
	for range awaited {
		if err := <-answers; err != nil {
			t.Error(err)
			m.disband() // The others may wait for the one that failed.
		}
	}
	if s.fatal && !t.Failed() {
		m.processes[victim(m.size)].kill()
		m.processes[victim(m.size)] = nil
	}
}

func (p *process) answer(number int) error {
	var complaint string
	err := p.answers.SetReadDeadline(time.Now().Add(patience + patience/2))
	if err == nil {
		err = json.NewDecoder(p.answers).Decode(&complaint)
	}
	switch {
	case errors.Is(err, os.ErrClosed):
		return nil
	case err != nil:
		return fmt.Errorf("process %d gave no answer: %w", number, err)
	case complaint != "":
		return fmt.Errorf("process %d: %s", number, complaint)
	}
	return nil
}

// complete starts whatever is not running.
func (m *team) complete() (err error) {
	if m.store == nil {
		if m.store, err = store.Listen("127.0.0.1:0", store.Config{Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}); err != nil {
			return err
		}
		m.processes = make([]*process, m.size)
	}
	for i := 0; i < m.size && err == nil; i++ {
		if m.processes[i] == nil {
			m.processes[i], err = m.start(i)
		}
	}
	return err
}

func (m *team) start(number int) (*process, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	answers, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	command := exec.Command(executable, "-test.run=^"+strings.ReplaceAll(m.root.Name(), "/", "$/^")+"$")
	command.Env = append(os.Environ(), fmt.Sprintf("%s=%d %d %s", seatVariable, number, m.size, m.store.Addr()), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	if m.subject.Env != nil {
		command.Env = append(command.Env, m.subject.Env(number)...)
	}
	command.ExtraFiles, command.Stdout, command.Stderr = []*os.File{theirs}, os.Stderr, os.Stderr
	orders, err := command.StdinPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		answers.Close()
		return nil, err
	}
	return &process{command, orders, answers}, nil
}

func (p *process) kill() {
	p.answers.Close()
	_ = p.command.Process.Kill() // It may have ended.
	_ = p.command.Wait()
}

func (m *team) disband() {
	for _, p := range m.processes {
		if p != nil {
			p.kill()
		}
	}
	if m.store != nil {
		m.store.Close()
	}
	m.store, m.processes = nil, nil
}
