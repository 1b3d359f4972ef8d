package actors

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
)

// applicant is a node that has registered, and has yet to be answered.
type applicant struct {
	*pb.Register
	pid  *actor.PID
	link *link.Link
}

// apply keeps a registration for admit. That takes each name once, so that it judges each by the ledger as it is.
func (r *roster) apply(ctx actor.Context, m *pb.Register) {
	from := r.system.Of(ctx.Sender())
	if from == nil || m.Node == nil {
		return
	}
	if _, again := r.applicants[m.Node.Name]; again {
		r.admit(ctx)
	}
	r.applicants[m.Node.Name] = applicant{m, ctx.Sender(), from}
}

// admit answers the applicants.
func (r *roster) admit(ctx actor.Context) {
	var joining []applicant
	var entries []*pb.Entry
	for name, a := range r.applicants {
		var holder *pb.Node
		var fence *pb.Fence
		r.config.Ledger.View(func(s *ledger.State) { holder, fence = s.Nodes[name], r.fence(s) })
		switch refusal, live := r.refusal(a, holder, fence), holder.GetState() == pb.Node_ALIVE; {
		case refusal != nil:
			ctx.Send(a.pid, refusal)
		case live && holder.Generation == a.Node.Generation:
			if r.linkTo(name) == nil {
				r.lastReturn = time.Now()
			}
			r.welcome(ctx, a)
		case live && holder.Address != a.Node.Address: // Two live processes cannot have one address, so the same address means a restart.
			r.contest(holder, a.pid)
		default:
			joining, entries = append(joining, a), append(entries, &pb.Entry{Decision: &pb.Entry_JoinNode_{JoinNode: &pb.Entry_JoinNode{Node: a.Node}}})
		}
	}
	r.applicants = map[string]applicant{}
	for i, err := range r.config.Commit(entries...) {
		if a := joining[i]; err != nil {
			ctx.Send(a.pid, &pb.Refusal{Reason: err.Error()})
		} else {
			r.config.Log.Info("node joined", zap.String("node", a.Node.Name), zap.String("address", a.Node.Address), zap.Int("protocol", a.link.Agreed()))
			r.welcome(ctx, a)
		}
	}
}

// refusal returns why a node cannot follow this leader, or nil.
func (r *roster) refusal(a applicant, holder *pb.Node, fence *pb.Fence) *pb.Refusal {
	if err := obeys(a.Fence, fence); err != nil {
		return &pb.Refusal{Reason: err.Error()}
	}
	if own := r.config.Timing.Shared(); a.Timeouts != "" && a.Timeouts != own {
		// One that has joined before stays, so that time-outs can be changed without stopping its workers.
		if holder.GetGeneration() != a.Node.Generation {
			return &pb.Refusal{Final: true, Reason: fmt.Sprintf(
				"its time-outs are %s, and the leader's are %s: start it with --timeouts %s", a.Timeouts, own, r.config.Timing)}
		}
		r.config.Log.Warn("a node has other time-outs; restart it with this head's", zap.String("node", a.Node.Name), zap.String("its", a.Timeouts))
	}
	return nil
}

// welcome tells a node what to give up, and has its groups tell it the rest.
func (r *roster) welcome(ctx actor.Context, a applicant) {
	// The link is published before the ledger is read, so a bundle that is freed
	// meanwhile is released either here or by its group.
	name := a.Node.Name
	r.nodes = nil
	if former, _ := r.links.Swap(name, a.link); former != nil && former != a.link {
		former.(*link.Link).Close()
	}
	welcome, groups := &pb.Welcome{Heads: r.heads}, wake{with: changed{relinked: true}}
	r.config.Ledger.View(func(s *ledger.State) {
		welcome.Fence = r.fence(s)
		welcome.Release, groups.groups = s.Reconcile(name, a.Bundles)
	})
	if len(welcome.Release) > 0 {
		r.config.Log.Info("a node gives up bundles that the ledger does not have there", zap.String("node", name), zap.Int("bundles", len(welcome.Release)))
	}
	ctx.Request(a.pid, welcome)
	ctx.Watch(a.pid)
	ctx.Send(ctx.Parent(), groups)
}

// announceHeads welcomes the nodes again when the heads have changed.
func (r *roster) announceHeads(ctx actor.Context) {
	heads := r.config.Heads()
	if slices.Equal(heads, r.heads) {
		return
	}
	r.heads = heads
	welcome := &pb.Welcome{Heads: heads}
	r.config.Ledger.View(func(s *ledger.State) { welcome.Fence = r.fence(s) })
	for name, to := range r.links.Range {
		ctx.Request(to.(*link.Link).PID(nodeID(name.(string))), welcome)
	}
}

// contest answers a node that wants the name of one that is not known to be
// dead. If that one answers, the name is taken. If not, the claimant may ask again.
func (r *roster) contest(holder *pb.Node, claimant *actor.PID) {
	to := r.linkTo(holder.Name)
	r.running.Go(func() {
		refusal := &pb.Refusal{Reason: fmt.Sprintf("waiting until the earlier node %q at %s is known to be dead", holder.Name, holder.Address)}
		if alive(to) {
			ctx, cancel := context.WithTimeout(r.ctx, r.config.Timing.Silence)
			defer cancel()
			if _, err := to.Ask(ctx, nodeID(holder.Name), &pb.Ping{}); err == nil {
				refusal = &pb.Refusal{Final: true, Reason: fmt.Sprintf(
					"a node named %q is already running at %s: stop it, or give this one another --name", holder.Name, holder.Address)}
			}
		}
		r.system.Root.Send(claimant, refusal)
	})
}
