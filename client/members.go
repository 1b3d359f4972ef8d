package client

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/internal/timing"
)

// HeadState is a head's part in the cluster.
type HeadState string

// The states of a head.
const (
	HeadLeader   HeadState = "LEADER"
	HeadFollower HeadState = "FOLLOWER"
	// HeadJoining is copying the ledger and the shipped files, and has no vote yet.
	HeadJoining HeadState = "JOINING"
	// HeadDown does not answer the leader, or cannot store anything.
	HeadDown HeadState = "DOWN"
)

// HeadInfo describes a head, as the leader sees it.
type HeadInfo struct {
	Address string `json:"address"`
	// ID lasts as long as the head's data folder.
	ID    string    `json:"id"`
	State HeadState `json:"state"`
	// Votes means that it counts towards the majority, even while it is down.
	Votes bool `json:"votes"`
	// Index is how far its ledger has got.
	Index uint64 `json:"index"`
	// Version is that of its Muster. It is empty if the head is down.
	Version string `json:"version,omitempty"`
	// Timeouts are its --timeouts.
	Timeouts string `json:"timeouts,omitempty"`
	// URL is where it serves the dashboard, metrics and health, as in http://127.0.0.1:7401. It is empty if the head is down or has --http off.
	URL string `json:"url,omitempty"`
	// Reason says why it is down.
	Reason string `json:"reason,omitempty"`
}

// Heads lists the heads, by address. It takes some seconds if one of them is silent.
func (c *Client) Heads(ctx context.Context) ([]HeadInfo, error) {
	list, err := ask(ctx, c, pb.HeadClient.ListHeads, &pb.Empty{})
	if err != nil {
		return nil, err
	}
	heads := make([]HeadInfo, len(list.Heads))
	for i, head := range list.Heads {
		state := HeadFollower
		switch {
		case head.Trouble != "":
			state = HeadDown
		case head.Leads:
			state = HeadLeader
		case !head.Votes:
			state = HeadJoining
		}
		heads[i] = HeadInfo{
			Address: head.Address, ID: head.Id, State: state, Votes: head.Votes, Index: head.Index,
			Version: release.Stamp(head.Release).Version(), Timeouts: head.Timeouts, URL: head.Url, Reason: head.Trouble,
		}
	}
	return heads, nil
}

// AddHead adds the head that waits at address, started with --standby on an empty folder, and waits
// until it has caught up and votes. If ctx ends first, it goes on joining. Adding one of the heads
// again does nothing. One that is not there, or has a ledger of its own, gives [ErrRefused].
func (c *Client) AddHead(ctx context.Context, address string) error {
	address, err := headAddress(address)
	if err != nil {
		return err
	}
	added, err := ask(ctx, c, pb.HeadClient.AddHead, &pb.Ref{Key: address})
	if err != nil {
		return err
	}
	explain := explainer{voice: c.voice}
	defer explain.stop()
	for reason := ""; ; {
		heads, err := c.Heads(ctx)
		i := slices.IndexFunc(heads, func(head HeadInfo) bool { return head.ID == added.Key })
		switch {
		case err != nil && ctx.Err() != nil:
			return &waitError{reason, context.Cause(ctx)}
		case err != nil:
			return err
		case i < 0:
			return fmt.Errorf("head %s was %w before it had caught up", address, ErrRemoved)
		case heads[i].Votes:
			return nil
		case heads[i].Reason != "":
			reason = fmt.Sprintf("head %s has not caught up: %s", address, heads[i].Reason)
		default:
			reason = fmt.Sprintf("head %s is copying the ledger and the shipped files", address)
		}
		explain.because(reason)
		timing.Pause(ctx, 2*retryPause)
	}
}

// RemoveHead removes the head with an address or id, whether or not it runs. The leader first hands
// over to another. It gives [ErrRefused] if most of the remaining heads would not answer.
func (c *Client) RemoveHead(ctx context.Context, head string) error {
	heads, err := c.Heads(ctx)
	if err != nil {
		return err
	}
	address, _ := headAddress(head) // It may be an id.
	var known []string
	found := false
	for _, candidate := range heads {
		// While a head is being replaced, its address is listed twice.
		if known = append(known, candidate.Address); candidate.Address == address || candidate.ID == head {
			if _, err := ask(ctx, c, pb.HeadClient.RemoveHead, &pb.Ref{Key: candidate.ID}); err != nil {
				return err
			}
			found = true
		}
	}
	if !found {
		return fmt.Errorf("head %q %w; the heads are %s", head, ErrNotFound, strings.Join(known, ", "))
	}
	return nil
}

func headAddress(text string) (string, error) {
	addresses, err := mux.ParseAddresses(text)
	if err != nil {
		return "", invalidf("%w", err)
	} else if len(addresses) > 1 {
		return "", invalidf("%q names several heads; they are added one at a time", text)
	}
	return addresses[0], nil
}
