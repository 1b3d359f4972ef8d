package head

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/head/disk"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/timing"
)

// lonePrefix starts the id of a head that has founded a cluster alone.
const lonePrefix = "lone"

// founding ends an empty replica, so that the next one starts a cluster of these members.
type founding struct{ members []raft.Server }

func (*founding) Error() string { return "founding the cluster" }

// identify returns this head's id, and founds the cluster if that is for it to do.
func (h *head) identify(store *disk.Store, founders []raft.Server) (string, error) {
	empty, foundsAlone := len(store.Members) == 0, len(h.Peers) <= 1 && !h.Standby
	id := ledger.NewID()
	switch { // A folder lacks an id if it is new, or was restored from a snapshot file.
	case len(store.Members) == 1:
		id = string(store.Members[0].ID)
	case empty && foundsAlone:
		// If it has waited under another id, a cluster may list that one.
		id = lonePrefix + "-" + id
		if err := store.SetID(id); err != nil {
			return "", err
		}
	}
	id, err := store.ID(id)
	if err != nil {
		return "", err
	}

	if empty && foundsAlone {
		founders = []raft.Server{server(id, h.address)}
	}
	if empty && founders != nil {
		h.Log.Warn("the data folder has no ledger, so this is a new cluster", zap.String("data", h.dir.Path()), zap.Strings("heads", addresses(founders)))
		return id, store.Found(founders)
	}
	for _, member := range store.Members {
		if known := addressOf(member.Address); string(member.ID) == id && known != h.address && len(store.Members) > 1 {
			return "", fmt.Errorf("the other heads know this one as %s, not %s: start it there or with --advertise %[1]s, "+
				"or remove it and add it again on an empty folder", known, h.address)
		}
	}
	if len(store.Members) > 1 && foundsAlone {
		h.Log.Warn("this head is one of several: start it with --standby, or it will found a new cluster if its folder is ever lost")
	} else if listed := addresses(store.Members); !empty && len(h.Peers) > 1 && !slices.Equal(listed, slices.Sorted(slices.Values(h.Peers))) {
		h.Log.Warn("--peers lists the heads only for an empty folder; `muster head` changes them", zap.Strings("heads", listed))
	}
	return id, nil
}

// awaitLedger says what an empty head waits for. The first of its peers also founds the cluster, once all
// have answered that they are empty too. A majority is not enough: the missing one may have the ledger.
func (h *head) awaitLedger(ctx context.Context, r *replica) {
	for said := ""; len(r.members()) == 0; {
		reason := h.awaited()
		if len(h.Peers) > 1 {
			var members []raft.Server
			answers := h.survey(ctx, h.Peers)
			for _, peer := range h.Peers {
				switch answer := answers[peer]; {
				case answer.err != nil:
					reason += fmt.Sprintf("; %s: %v", peer, answer.err)
				case !answer.Empty:
					reason += fmt.Sprintf("; %s has a ledger", peer)
				default:
					members = append(members, server(answer.Id, peer))
				}
			}
			if len(members) == len(h.Peers) && h.address == slices.Min(h.Peers) {
				r.end(&founding{members})
				return
			}
		}
		if reason != said && ctx.Err() == nil {
			said = reason
			h.Log.Info("this head has no ledger yet", zap.String("reason", reason))
		}
		if !timing.Pause(ctx, h.Timing.Probe/3) {
			return
		}
	}
}

// awaited says what gives an empty head its ledger.
func (h *head) awaited() string {
	if len(h.Peers) > 1 {
		return fmt.Sprintf("it waits for all of --peers to start on empty folders, for a leader that lists it, or for `muster head add %s`", h.address)
	}
	return fmt.Sprintf("it waits for `muster head add %s`, or for the leader of a cluster that lists that address", h.address)
}
