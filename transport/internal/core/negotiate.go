package core

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/muster/muster/internal/pb/datapb"
)

// TCP names the back end that is the link's own connection.
const TCP = "tcp"

// Ranking returns the names of all back ends, best first.
func Ranking() []string { return []string{"shm", "rdma", TCP} }

// negotiate gives the link the first back end, in the dialler's order, that works
// at both ends. Both ends run it, and come to the same result.
func (l *link) negotiate(ctx context.Context, secure io.ReadWriter, mine, theirs *datapb.Hello) error {
	order := theirs.Backends
	if l.dialled {
		order = mine.Backends
	}
	for _, name := range order {
		if !slices.Contains(mine.Backends, name) || !slices.Contains(theirs.Backends, name) {
			continue
		}
		if name != TCP {
			l.backend = slices.Index(mine.Backends, name)
			t := trial{link: l, secure: secure}
			path, refusal := t.run(ctx)
			if t.broken != nil {
				return lost(t.broken)
			}
			if l.path = path; refusal != nil {
				l.passOver(name, refusal)
				continue
			}
		}
		l.noteMissing(name, mine, theirs)
		return nil
	}
	l.noteMissing("", mine, theirs)
	return fmt.Errorf("%w: no back end joins the two ends; this one has %s and that one %s: %s", errors.ErrUnsupported,
		strings.Join(mine.Backends, ", "), strings.Join(theirs.Backends, ", "), strings.Join(l.Notes(), "; "))
}

func (l *link) passOver(name string, refusal error) {
	level := zapcore.WarnLevel
	if errors.Is(refusal, ErrUnsuited) {
		level = zapcore.InfoLevel
	}
	l.note(level, fmt.Sprintf("%s is not used: %v", name, refusal))
}

// noteMissing says which end lacks the back ends that rank above the chosen one.
func (l *link) noteMissing(chosen string, mine, theirs *datapb.Hello) {
	for _, name := range Ranking() {
		if name == chosen {
			return
		}
		why := ""
		switch here, there := slices.Contains(mine.Backends, name), slices.Contains(theirs.Backends, name); {
		case mine.Absent[name] != "":
			why = mine.Absent[name]
		case here && theirs.Absent[name] != "":
			why = "at the peer: " + theirs.Absent[name]
		case here && !there:
			why = "the peer was opened without it"
		default:
			continue
		}
		l.note(zapcore.InfoLevel, name+" is not used: "+why)
	}
}

// trialTenths is how much of the handshake's remaining time a back end gets. One that
// probes a broken fabric for too long must leave enough to move on to the next.
const trialTenths = 9

// A trial is one end's attempt to connect one back end.
type trial struct {
	link   *link
	secure io.ReadWriter
	over   error // Why nothing more is swapped.
	broken error // A failure of the connection itself.
}

func (t *trial) run(ctx context.Context) (Path, error) {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)*trialTenths/10)
		defer cancel()
	}
	path, err := t.link.endpoint.choice.Backends[t.link.backend].Connect(ctx, t.link, func(mine []byte) ([]byte, error) {
		return t.swap(&datapb.Proposal{Message: mine})
	})
	_, theirs := t.swap(&datapb.Proposal{Last: true, Failure: textOf(err)})
	if err != nil {
		return nil, err
	}
	if theirs != nil {
		path.Close()
		return nil, theirs
	}
	return path, nil
}

// swap keeps the handshake's lock-step: the dialler speaks first.
func (t *trial) swap(mine *datapb.Proposal) ([]byte, error) {
	if t.over != nil {
		return nil, t.over
	}
	theirs := new(datapb.Proposal)
	steps := []func() error{func() error { return readMessage(t.secure, theirs) }, func() error { return writeMessage(t.secure, mine) }}
	if t.link.dialled {
		slices.Reverse(steps)
	}
	if t.broken = steps[0](); t.broken == nil {
		t.broken = steps[1]()
	}
	switch {
	case t.broken != nil:
		t.over = t.broken
	case theirs.Failure != "":
		t.over = errors.New("at the peer: " + theirs.Failure)
	case theirs.Last != mine.Last:
		t.over = violation("a proposal out of step")
	}
	return theirs.Message, t.over
}
