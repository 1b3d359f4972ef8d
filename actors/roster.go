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

// roster admits nodes, and declares them dead.
type roster struct {
	*Leader
	vigil vigil
	// dialling holds the nodes whose port is being tried.
	dialling map[string]bool
	// heads is the list that every linked node has been given.
	heads []string
}

// redialled is the result of trying the port of a node that has no link.
type redialled struct {
	node    *pb.Node
	refused bool
}

func newRoster(l *Leader) *roster { return &roster{Leader: l, dialling: map[string]bool{}} }

func (r *roster) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *pb.Register:
		r.register(ctx, m)
	case *pb.Leave:
		r.bury(&pb.Node{Name: m.Name, Generation: m.Generation}, "left the cluster")
	case *actor.Started, *actor.Terminated, tick:
		r.announceHeads(ctx)
		r.inspect(ctx)
	case redialled:
		delete(r.dialling, m.node.Name)
		if m.refused && !alive(r.linkTo(m.node.Name)) {
			r.bury(m.node, "its link broke, and its port refuses connections")
		}
	}
}

func (r *roster) register(ctx actor.Context, m *pb.Register) {
	from, node := r.system.Of(ctx.Sender()), m.Node
	if from == nil || node == nil {
		return
	}
	var holder *pb.Node
	var fence *pb.Fence
	r.config.Ledger.View(func(s *ledger.State) { holder, fence = s.Nodes[node.Name], r.fence(s) })
	if err := obeys(m.Fence, fence); err != nil {
		ctx.Respond(&pb.Refusal{Reason: err.Error()})
		return
	}
	if own := r.config.Timing.Shared(); m.Timeouts != "" && m.Timeouts != own {
		// One that has joined before stays, so that time-outs can be changed without stopping its workers.
		if holder.GetGeneration() != node.Generation {
			ctx.Respond(&pb.Refusal{Final: true, Reason: fmt.Sprintf(
				"its time-outs are %s, and the leader's are %s: start it with --timeouts %s", m.Timeouts, own, r.config.Timing)})
			return
		}
		r.config.Log.Warn("a node has other time-outs; restart it with this head's", zap.String("node", node.Name), zap.String("its", m.Timeouts))
	}
	// Two live processes cannot have one address, so the same address means a restart.
	if holder.GetState() == pb.Node_ALIVE && holder.Generation != node.Generation && holder.Address != node.Address {
		r.contest(holder, ctx.Sender())
		return
	}
	if holder.GetState() != pb.Node_ALIVE || holder.Generation != node.Generation {
		if err := r.config.Commit(&pb.Entry{Decision: &pb.Entry_JoinNode_{JoinNode: &pb.Entry_JoinNode{Node: node}}}); err != nil {
			ctx.Respond(&pb.Refusal{Reason: err.Error()})
			return
		}
		r.config.Log.Info("node joined", zap.String("node", node.Name), zap.String("address", node.Address))
	}

	// The link is published before the ledger is read, so a bundle that is freed
	// meanwhile is released either here or by its group.
	if former, _ := r.links.Swap(node.Name, from); former != nil && former != from {
		former.(*link.Link).Close()
	}
	welcome := &pb.Welcome{Heads: r.heads}
	r.config.Ledger.View(func(s *ledger.State) {
		welcome.Fence = r.fence(s)
		for _, id := range m.Bundles {
			if !s.Holds(node.Name, id) {
				welcome.Release = append(welcome.Release, id)
			}
		}
	})
	if len(welcome.Release) > 0 {
		r.config.Log.Info("a node gives up bundles that the ledger does not have there", zap.String("node", node.Name), zap.Int("bundles", len(welcome.Release)))
	}
	ctx.Request(ctx.Sender(), welcome)
	ctx.Watch(ctx.Sender())
	ctx.Send(ctx.Parent(), relinked{node.Name})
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

// inspect weighs the evidence against each live node.
func (r *roster) inspect(ctx actor.Context) {
	now, limits := time.Now(), r.config.Timing
	watched := now.Sub(r.vigil.tick(now, limits.Silence))
	var nodes []*pb.Node
	r.config.Ledger.View(func(s *ledger.State) {
		for _, node := range s.Nodes {
			if node.State == pb.Node_ALIVE {
				nodes = append(nodes, node)
			}
		}
	})
	evidence := make([]evidence, len(nodes))
	for i, node := range nodes {
		to := r.linkTo(node.Name)
		if evidence[i].silence = watched; to != nil {
			evidence[i].silence = min(watched, to.Silence())
		}
		evidence[i].gone = evidence[i].silence >= limits.Silence && r.config.Members.Gone(node.Name, node.Generation)
		if !alive(to) && !r.dialling[node.Name] {
			r.dialling[node.Name] = true
			self := ctx.Self()
			r.running.Go(func() { r.system.Root.Send(self, redialled{node, r.config.Refuses(r.ctx, node.Address)}) })
		}
	}
	for i, cause := range verdicts(evidence, limits) {
		if cause != "" {
			r.bury(nodes[i], cause)
		}
	}
}

func (r *roster) bury(node *pb.Node, cause string) {
	order := &pb.Entry_BuryNode{Name: node.Name, Generation: node.Generation, Cause: cause}
	if !r.commit(&pb.Entry{Decision: &pb.Entry_BuryNode_{BuryNode: order}}) {
		return
	}
	r.config.Log.Warn("node is dead", zap.String("node", node.Name), zap.String("cause", cause))
	if former, _ := r.links.LoadAndDelete(node.Name); former != nil {
		former.(*link.Link).Close() // If it lives after all, it registers again.
	}
}

func alive(l *link.Link) bool { return l != nil && l.Context().Err() == nil }
