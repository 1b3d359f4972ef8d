package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/internal/timing"
)

const (
	// dialPatience is how long Dial waits for a head that may just be starting, and electionPatience for one that has no leader.
	dialPatience     = 2 * time.Second
	electionPatience = 10 * time.Second
	// answerTimeout bounds the question whether a head leads.
	answerTimeout = 6 * time.Second
)

var errNoLeader = errors.New("it is up, but knows of no leader; a majority of the heads must run and reach each other")

// upHint is for those who look for a cluster on this machine. Others would only get a second one, with a token of its own.
func upHint(addresses []string) string {
	if slices.ContainsFunc(addresses, mux.IsLoopback) {
		return "; `muster up` starts a cluster on this machine"
	}
	return ""
}

// errSidelined marks a head that runs, and has said why it cannot lead.
var errSidelined = errors.New("it cannot lead")

// await returns the leader. Unless it is patient, it gives up after a few seconds.
func (h *heads) await(ctx context.Context, patient bool) (*leader, error) {
	if to, _ := h.known(); to != nil {
		return to, nil
	}
	select {
	case h.searching <- struct{}{}:
		defer func() { <-h.searching }()
		return h.search(ctx, patient)
	case <-ctx.Done():
		return nil, h.givenUp(ctx)
	}
}

// answer is what one head said when it was asked whether it leads.
type answer struct {
	address string
	err     error
}

// search asks each head over and over, at a pace of its own, so that a silent one holds up nothing.
func (h *heads) search(ctx context.Context, patient bool) (*leader, error) {
	var askers sync.WaitGroup
	defer askers.Wait()
	asking, stop := context.WithCancel(ctx)
	defer stop()
	explain := explainer{voice: h.voice}
	defer explain.stop()

	start, answers, failures := time.Now(), make(chan answer), map[string]error{}
	for asked := 0; ; {
		h.mu.Lock()
		to, addresses := h.leader, slices.Clone(h.addresses)
		h.mu.Unlock()
		if to != nil {
			return to, nil
		}
		for ; asked < len(addresses); asked++ {
			address := addresses[asked]
			askers.Go(func() { h.keepAsking(asking, address, answers) })
		}
		select {
		case <-ctx.Done():
			return nil, h.givenUp(ctx)
		case a := <-answers:
			if a.err == nil || ctx.Err() != nil {
				continue
			}
			failures[a.address] = a.err
		}

		complaint, patience := h.complain(addresses, failures), dialPatience
		if errors.Is(complaint, errNoLeader) {
			patience = electionPatience
			if !patient {
				explain.doing("waiting for the heads to elect a leader")
			}
		}
		switch {
		case patient:
			explain.because(fmt.Sprintf("%v; trying again", complaint))
		case len(failures) < len(addresses):
		case hopeless(complaint) && patience == dialPatience:
			return nil, complaint
		case time.Since(start) > patience && errors.Is(complaint, errSidelined):
			return nil, complaint
		case time.Since(start) > patience && patience == electionPatience:
			return nil, fmt.Errorf("%w; start the heads that are down", complaint)
		case time.Since(start) > patience:
			return nil, fmt.Errorf("%w; start a head, wait for one that is starting, or set MUSTER_ADDRESS to one that runs%s", complaint,
				cmp.Or(upHint(addresses), "; a head serves other machines only with --listen"))
		}
	}
}

func (h *heads) keepAsking(ctx context.Context, address string, answers chan<- answer) {
	for start := time.Now(); ; {
		select {
		case answers <- answer{address, h.try(ctx, address)}:
		case <-ctx.Done():
		}
		if !timing.Pause(ctx, min(retryPause+time.Since(start)/10, 10*retryPause)) {
			return
		}
	}
}

// complain notes, and returns, why no leader has been found. What is hopeless is all that needs saying, unless some head takes the call.
func (h *heads) complain(addresses []string, failures map[string]error) error {
	var reasons []any
	var refusal error
	for _, address := range addresses {
		if err := failures[address]; err != nil {
			if reasons = append(reasons, fmt.Errorf("head %s: %w", address, err)); hopeless(err) {
				refusal = err
			}
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.complaint = fmt.Errorf("%w: %w", ErrUnreachable, fmt.Errorf("%w"+strings.Repeat("; %w", len(reasons)-1), reasons...))
	if refusal != nil && !errors.Is(h.complaint, errNoLeader) {
		h.complaint = refusal
	}
	return h.complaint
}

// hopeless reports a head that has another token, or is of a distant release.
func hopeless(err error) bool {
	return errors.Is(err, ErrWrongToken) || errors.Is(err, release.ErrIncompatible)
}

func (h *heads) known() (*leader, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.leader, h.complaint
}

// givenUp is the error of a search that ctx has ended.
func (h *heads) givenUp(ctx context.Context) error {
	if _, complaint := h.known(); complaint != nil {
		return fmt.Errorf("%w (%w)", complaint, context.Cause(ctx))
	}
	return fmt.Errorf("%w: no head has answered (%w)", ErrUnreachable, context.Cause(ctx))
}

// try makes a head the leader if it says that it is, and learns of other heads from its answer.
func (h *heads) try(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	channel, err := h.channel(address)
	if err != nil {
		return err
	}
	cluster, err := pb.NewHeadClient(channel).Describe(ctx, &pb.Empty{})
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		if h.leader == nil {
			h.crown(address, channel, time.Duration(cluster.LinkMs)*time.Millisecond)
		}
		if len(cluster.Heads) > 1 {
			h.learn(cluster.Heads...)
		}
		return nil
	}
	s := status.Convert(err)
	for _, detail := range s.Details() {
		if redirect, ok := detail.(*pb.Redirect); ok && redirect.Leader != "" && redirect.Leader != address {
			h.learn(redirect.Leader)
			return marked{fmt.Errorf("it follows %s", redirect.Leader), errNoLeader}
		} else if ok && redirect.Cause != "" {
			return marked{errors.New(redirect.Cause), errSidelined}
		} else if ok {
			return errNoLeader
		}
	}
	switch {
	case s.Code() == codes.Unimplemented:
		return errors.New("it is a node, not a head")
	case channel.DialError() != nil:
		return channel.DialError()
	case s.Code() == codes.DeadlineExceeded:
		return errors.New("it does not answer")
	default:
		return errors.New(s.Message())
	}
}
