package actors

import (
	"math/rand/v2"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
)

// maxCalls is how many nodes that have yet to find a new leader have their ports tried at each tick.
const maxCalls = 100

// roster admits nodes, and declares them dead. It takes a burst of either in one step, and so in one write to the disk.
type roster struct {
	*leaderTree
	stepper
	vigil vigil
	// nodes is what living last returned, or nil if one has come or gone since.
	nodes []linked
	// lastReturn is when a node last came over from an earlier leader.
	lastReturn time.Time
	applicants map[string]applicant
	// inspectionDue says that the next step inspects the nodes.
	inspectionDue bool
	// dialling holds the nodes whose port is being tried, and refusing those whose port has refused.
	dialling map[string]bool
	refusing []*pb.Node
	// heads is the list that every linked node has been given.
	heads []string
}

// linked is a node and the link on which it last registered, if any.
type linked struct {
	*pb.Node
	link *link.Link
}

// redialled is the result of trying the port of a node that has no link.
type redialled struct {
	node    *pb.Node
	refused bool
}

func newRoster(l *leaderTree) *roster {
	return &roster{leaderTree: l, applicants: map[string]applicant{}, dialling: map[string]bool{}}
}

func (r *roster) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *pb.Register:
		r.apply(ctx, m)
	case *pb.Leave:
		r.admit(ctx)
		r.bury(burial(&pb.Node{Name: m.Name, Generation: m.Generation}, ledger.Left))
	case *actor.Started, tick:
		r.announceHeads(ctx)
		r.inspectionDue = true
	case *actor.Terminated:
		r.inspectionDue = true
	case redialled:
		if delete(r.dialling, m.node.Name); m.refused {
			r.refusing = append(r.refusing, m.node)
		}
	case step:
		r.due = false
		r.step(ctx)
		return
	default:
		return
	}
	r.stepSoon(ctx)
}

func (r *roster) step(ctx actor.Context) {
	r.admit(ctx)
	var burials []*pb.Entry
	for _, node := range r.refusing {
		if !alive(r.linkTo(node.Name)) {
			burials = append(burials, burial(node, "its link broke, and its port refuses connections"))
		}
	}
	r.bury(burials...)
	if r.refusing = nil; r.inspectionDue {
		r.inspectionDue = false
		r.inspect(ctx)
	}
}

// inspect weighs the evidence against each live node.
func (r *roster) inspect(ctx actor.Context) {
	now, limits := time.Now(), r.config.Timing
	watched := now.Sub(r.vigil.tick(now, limits.Silence))
	nodes := r.living()
	evidence := make([]evidence, len(nodes))
	var absent []*pb.Node
	for i := range nodes {
		node, to := nodes[i].Node, nodes[i].link
		// While thousands come over to a new leader, the last of them wait through no fault of their own.
		if evidence[i].silence = min(watched, now.Sub(r.lastReturn)); to != nil {
			evidence[i].silence = min(watched, to.Silence())
		}
		evidence[i].gone = evidence[i].silence >= limits.Silence && r.config.Members.Gone(node.Name, node.Generation)
		if to == nil {
			absent = append(absent, node)
		} else if !alive(to) {
			r.redial(ctx, node)
		}
	}
	for _, i := range rand.Perm(len(absent))[:min(len(absent), maxCalls)] {
		r.redial(ctx, absent[i])
	}
	var burials []*pb.Entry
	for i, cause := range verdicts(evidence, limits) {
		if cause != "" {
			burials = append(burials, burial(nodes[i].Node, cause))
		}
	}
	r.bury(burials...)
}

// living returns the live nodes. Only the roster changes who those are, so it need not look them up at each tick.
func (r *roster) living() []linked {
	if r.nodes == nil {
		r.config.Ledger.View(func(s *ledger.State) {
			for _, node := range s.Nodes {
				if node.State == pb.Node_ALIVE {
					r.nodes = append(r.nodes, linked{node, r.linkTo(node.Name)})
				}
			}
		})
	}
	return r.nodes
}

func (r *roster) redial(ctx actor.Context, node *pb.Node) {
	if self := ctx.Self(); !r.dialling[node.Name] {
		r.dialling[node.Name] = true
		r.running.Go(func() { r.system.Root.Send(self, redialled{node, r.config.Refuses(r.ctx, node.Address)}) })
	}
}

func burial(node *pb.Node, cause string) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_BuryNode_{BuryNode: &pb.Entry_BuryNode{Name: node.Name, Generation: node.Generation, Cause: cause}}}
}

func (r *roster) bury(burials ...*pb.Entry) {
	for i, done := range r.commitAll(burials...) {
		r.nodes = nil
		if order := burials[i].GetBuryNode(); done {
			r.config.Log.Warn("node is dead", zap.String("node", order.Name), zap.String("cause", order.Cause))
			if former, _ := r.links.LoadAndDelete(order.Name); former != nil {
				former.(*link.Link).Close() // If it lives after all, it registers again.
			}
		}
	}
}

func alive(l *link.Link) bool { return l != nil && l.Context().Err() == nil }
