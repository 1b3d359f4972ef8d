package head

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/internal/timing"
)

// maxHeads leaves room to replace two of five.
const maxHeads = 7

// errRefused is a change of the heads that cannot be made safely.
var errRefused = errors.New("refused")

func refusef(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errRefused, fmt.Sprintf(format, args...))
}

func votes(member raft.Server) bool { return member.Suffrage == raft.Voter }

func lacksVote(member raft.Server) bool { return !votes(member) }

func withID(id string) func(raft.Server) bool {
	return func(member raft.Server) bool { return string(member.ID) == id }
}

func (s service) ListHeads(ctx context.Context, _ *pb.Empty) (*pb.HeadList, error) {
	list := &pb.HeadList{}
	return list, s.withReplica(func(r *replica) error {
		members := s.listed(r)
		answers := s.survey(ctx, addresses(members))
		for _, member := range members {
			answer := answers.of(member)
			head := &pb.HeadList_Head{
				Id: string(member.ID), Address: addressOf(member.Address), Votes: votes(member), Leads: r.isSelf(member),
				Index: answer.GetIndex(), Timeouts: answer.GetTimeouts(), Url: answer.GetUrl(), Release: answer.GetRelease(),
			}
			if answer.err != nil {
				head.Trouble = answer.err.Error()
			}
			list.Heads = append(list.Heads, head)
		}
		slices.SortFunc(list.Heads, func(a, b *pb.HeadList_Head) int { return cmp.Compare(a.Address, b.Address) })
		return context.Cause(ctx)
	})
}

// AddHead only has the ledger sent to a head, which cannot harm the quorum. tendMembers gives it its vote.
func (s service) AddHead(ctx context.Context, ref *pb.Ref) (*pb.Ref, error) {
	added := &pb.Ref{}
	return added, s.change(func(r *replica) error {
		newcomer, members := s.survey(ctx, []string{ref.Key})[ref.Key], s.listed(r)
		switch added.Key = newcomer.GetId(); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(newcomer.err, release.ErrIncompatible):
			return refusef("cannot add %s: %v", ref.Key, newcomer.err)
		case newcomer.err != nil:
			return refusef("cannot add %s: %v; start it first, with `muster-head --standby`", ref.Key, newcomer.err)
		case slices.ContainsFunc(members, withID(newcomer.Id)):
			return nil
		case !newcomer.Empty:
			return refusef("%s has a ledger of its own; start it on an empty folder, with --standby", ref.Key)
		case newcomer.Timeouts != s.Timing.String():
			return refusef("the time-outs of %s are %s; start it with the leader's, --timeouts %s", ref.Key, newcomer.Timeouts, s.Timing)
		case isLoopback(newcomer.Address) != isLoopback(s.address):
			return refusef("of %s and the leader at %s, one is on loopback, where other machines cannot reach it; change its --listen", newcomer.Address, s.address)
		case len(addresses(append(members, server(newcomer.Id, newcomer.Address)))) > maxHeads:
			return refusef("a cluster has at most %d heads; remove one first", maxHeads)
		}
		if r.alone() { // From here on its address matters.
			if err := r.promote(members[0]); err != nil {
				return err
			}
		}
		return s.admit(r, newcomer.Introduction)
	})
}

func isLoopback(address string) bool {
	return mux.Host(address) == "localhost" || net.ParseIP(mux.Host(address)).IsLoopback()
}

func (s service) RemoveHead(ctx context.Context, ref *pb.Ref) (*pb.Empty, error) {
	return &pb.Empty{}, s.change(func(r *replica) error {
		members := s.listed(r)
		i := slices.IndexFunc(members, withID(ref.Key))
		if i < 0 { // An earlier try has taken it off the list, which stands once something later is committed.
			return r.await(func() raft.Future { return r.raft.Barrier(0) })
		}
		leaving := members[i]
		staying := slices.DeleteFunc(slices.Clone(members), func(m raft.Server) bool { return m == leaving || !votes(m) })
		heirs, err := s.awaitHeirs(ctx, leaving, staying)
		if err != nil {
			return err
		}
		if !r.isSelf(leaving) {
			return s.dismiss(r, leaving)
		}
		// The caller asks the next leader, and so the cluster is never without one for longer than a vote.
		err = r.await(func() raft.Future { return r.raft.LeadershipTransferToServer(heirs[0].ID, heirs[0].Address) })
		return cmp.Or(err, errNotLeader)
	})
}

// awaitHeirs returns those of the staying voters that have all the shipped files of the one that leaves.
// It refuses unless most of them answer, and gives them some time to copy the files.
func (h *head) awaitHeirs(ctx context.Context, leaving raft.Server, staying []raft.Server) (heirs []raft.Server, err error) {
	address := addressOf(leaving.Address)
	if len(staying) == 0 {
		return nil, refusef("%s is the only head that votes; add another first", address)
	}
	for start := time.Now(); ; {
		answers := h.survey(ctx, addresses(append(staying, leaving)))
		var silent []string
		for _, member := range staying {
			if answer := answers.of(member); answer.err != nil {
				silent = append(silent, fmt.Sprintf("%s: %v", addressOf(member.Address), answer.err))
			} else if hasAll(answer, answers.of(leaving)) {
				heirs = append(heirs, member)
			}
		}
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case votes(leaving) && 2*len(silent) >= len(staying):
			return nil, refusef("without %s, only %d of %d heads would answer, which is no majority (%s); bring those back or remove them first",
				address, len(staying)-len(silent), len(staying), strings.Join(silent, "; "))
		case len(heirs) > 0:
			return heirs, nil
		case time.Since(start) > h.Timing.Grace:
			return nil, refusef("%s has shipped files that the other heads have not copied yet; see their logs, and try again", address)
		}
		timing.Pause(ctx, h.Timing.Probe)
	}
}

func hasAll(head, other answer) bool {
	return !slices.ContainsFunc(other.GetFiles(), func(hash string) bool { return !slices.Contains(head.GetFiles(), hash) })
}

// tendMembers finishes the changes that any leader has begun, and replaces a head that has lost its folder.
func (h *head) tendMembers(ctx context.Context, r *replica) {
	for goal := h.index(); timing.Pause(ctx, h.Timing.Probe); goal = h.index() {
		if !r.streams.misled.Swap(false) && !slices.ContainsFunc(r.members(), lacksVote) {
			continue
		}
		if err := h.change(func(r *replica) error { return h.tend(ctx, r, goal) }); err != nil && ctx.Err() == nil {
			h.Log.Warn("cannot change the heads", zap.Error(err))
		}
	}
}

// tend takes at most one step. A head has caught up when it has applied the entry at goal, and has the shipped files.
func (h *head) tend(ctx context.Context, r *replica, goal uint64) error {
	members := r.members()
	answers := h.survey(ctx, addresses(members))
	for _, member := range members {
		switch present := answers[addressOf(member.Address)]; {
		case present.err != nil || present.Id == string(member.ID) || present.Address != addressOf(member.Address):
		case slices.ContainsFunc(members, withID(present.Id)):
			return h.dismiss(r, member)
		case present.Empty:
			r.streams.misled.Store(true)
			return h.admit(r, present.Introduction)
		}
	}
	for _, member := range members {
		answer := answers.of(member)
		lacksFiles := slices.ContainsFunc(members, func(other raft.Server) bool { return !hasAll(answer, answers.of(other)) })
		if !votes(member) && answer.GetIndex() >= goal && !lacksFiles {
			h.Log.Info("a head has caught up, and gets its vote", zap.String("address", answer.Address))
			return r.promote(member)
		}
	}
	return nil
}

// change runs one change of the heads at a time, so that each is judged by the list that it changes.
func (h *head) change(change func(*replica) error) error {
	return h.withReplica(func(r *replica) error {
		r.changing.Lock()
		defer r.changing.Unlock()
		return change(r)
	})
}

func (h *head) admit(r *replica, newcomer *pb.Introduction) error {
	h.Log.Info("sending the ledger to an empty head", zap.String("address", newcomer.Address))
	member := server(newcomer.Id, newcomer.Address)
	return r.await(func() raft.Future { return r.raft.AddNonvoter(member.ID, member.Address, 0, 0) })
}

func (r *replica) promote(member raft.Server) error {
	return r.await(func() raft.Future { return r.raft.AddVoter(member.ID, member.Address, 0, 0) })
}

func (h *head) dismiss(r *replica, member raft.Server) error {
	h.Log.Info("removing a head", zap.String("address", addressOf(member.Address)), zap.String("id", string(member.ID)))
	return r.await(func() raft.Future { return r.raft.RemoveServer(member.ID, 0, 0) })
}
