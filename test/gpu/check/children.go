package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

// answerFD is where a child answers, since NCCL may log to the standard output.
const answerFD = 3

// A child is a process that answers each line of JSON on its input with one of its own, until that input ends.
type child struct {
	name    string
	cmd     *exec.Cmd
	orders  io.WriteCloser
	answers *os.File
	decoder *json.Decoder
	printed strings.Builder
}

func (c *child) ask(order, answer any) error {
	err := json.NewEncoder(c.orders).Encode(order)
	if err == nil {
		err = c.decoder.Decode(answer)
	}
	if err != nil {
		return fmt.Errorf("%s does not answer: %w", c.name, err)
	}
	return nil
}

// A family is the children of one check, which must call end.
type family struct {
	ctx      context.Context
	stop     context.CancelFunc
	children []*child
}

func newFamily(ctx context.Context) *family {
	ctx, stop := context.WithCancel(ctx)
	return &family{ctx: ctx, stop: stop}
}

func (f *family) start(name string, variables []string, program string, args ...string) (*child, error) {
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	c := &child{name: name, cmd: command(f.ctx, program, args...), answers: ours, decoder: json.NewDecoder(ours)}
	c.cmd.Env, c.cmd.ExtraFiles = append(os.Environ(), variables...), []*os.File{theirs}
	c.cmd.Stdout, c.cmd.Stderr = &c.printed, &c.printed
	if c.orders, err = c.cmd.StdinPipe(); err == nil {
		err = c.cmd.Start()
	}
	if err != nil {
		ours.Close()
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	f.children = append(f.children, c)
	return c, nil
}

// end waits for the children, and adds to the check's error what those that failed have printed.
func (f *family) end(err error) error {
	defer f.stop()
	if cause := context.Cause(f.ctx); err != nil && cause != nil && !errors.Is(cause, context.Canceled) && !errors.Is(err, cause) {
		err = errors.Join(cause, err)
	}
	if err != nil {
		f.stop()
	}
	// Ranks leave their group together, so all are told before any is waited for.
	for _, c := range f.children {
		c.orders.Close()
	}
	for _, c := range f.children {
		if ended := c.cmd.Wait(); ended != nil && (err == nil || c.printed.Len() > 0) {
			err = errors.Join(err, fmt.Errorf("%s: %w\n%s", c.name, ended, tail(c.printed.String())))
		}
		c.answers.Close()
	}
	return err
}

// A parent is a child's view of the process that started it.
type parent struct {
	orders  *json.Decoder
	answers *json.Encoder
}

// serve is this program as a child.
func serve(role string) error {
	p := parent{json.NewDecoder(os.Stdin), json.NewEncoder(os.NewFile(answerFD, "answers"))}
	switch role {
	case sourceRole:
		return serveSource(p)
	case rankRole:
		return serveRank(p)
	}
	return fmt.Errorf("there is no role %q", role)
}

// follow answers the first order with ready, and each later one, which is a round's number, with what play returns.
func (p parent) follow(ready any, play func(round int) (any, error)) error {
	for answer := ready; ; {
		if err := p.answers.Encode(answer); err != nil {
			return err
		}
		var round int
		err := p.orders.Decode(&round)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			answer, err = play(round)
		}
		if err != nil {
			return err
		}
	}
}
