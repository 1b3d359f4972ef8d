package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/wording"
	"github.com/muster/muster/placement"
)

// Applying an entry also puts what it did into words. An entry makes a few events for each group
// that it touches, however many bundles and workers that has. docs/observing.md lists the kinds.

const (
	info    = pb.Event_INFO
	warning = pb.Event_WARNING
	grave   = pb.Event_ERROR

	// maxMessage bounds an event's sentence in bytes, and maxListed the things that it names.
	maxMessage = 600
	maxListed  = 4
)

// about returns an event that only has a group, or its job, for its subject.
func (s *State) about(group *pb.Group) *pb.Event {
	e := &pb.Event{Subject: pb.Event_GROUP, Name: cmp.Or(group.Request.Name, group.Id), Id: group.Id, Namespace: Namespace(group.Request.Namespace)}
	if job := s.Jobs[group.Id]; job != nil {
		e.Subject, e.Name = pb.Event_JOB, job.Name
	}
	return e
}

// ofGroup returns an event whose sentence goes on from the group's title.
func (s *State) ofGroup(group *pb.Group, kind string, severity pb.Event_Severity, predicate string) *pb.Event {
	e := s.about(group)
	e.Kind, e.Severity, e.Message = kind, severity, s.Title(group)+" "+predicate
	return e
}

func ofNode(name, kind string, severity pb.Event_Severity, predicate string) *pb.Event {
	return &pb.Event{Kind: kind, Severity: severity, Subject: pb.Event_NODE, Name: name, Node: name, Message: "node " + name + " " + predicate}
}

func (s *State) ofFailedJob(job *pb.Job) *pb.Event {
	cause := job.Cause
	if job.Failure != nil {
		cause = culprit(job.Failure, true) + ": " + job.Failure.Exit.GetCause()
	}
	e := s.ofGroup(s.Groups[job.Id], "failed", grave, "failed: "+cause)
	e.Node = job.Failure.GetNode()
	return e
}

func (s *State) tell(group *pb.Group, kind string, severity pb.Event_Severity, predicate string) *pb.Event {
	e := s.ofGroup(group, kind, severity, predicate)
	s.told = append(s.told, e)
	return e
}

func (s *State) tellOfNode(name, kind string, severity pb.Event_Severity, predicate string) {
	s.told = append(s.told, ofNode(name, kind, severity, predicate))
}

func (s *State) tellDied(name, cause string) {
	if cause == Left {
		s.tellOfNode(name, "died", info, Left)
	} else {
		s.tellOfNode(name, "died", grave, "is dead: "+cause)
	}
}

func outOfService(node *pb.Node, gpu *pb.Gpu) string {
	return fmt.Sprintf("has %s %d out of service: %s", deviceWord(node, ""), gpu.Index, gpu.Fault)
}

// keepTold moves the events of an entry that was taken to the journal.
func (s *State) keepTold(now int64) {
	for i, e := range s.told {
		e.Index, e.Ordinal, e.UnixNano, e.Message = s.Index, uint32(i+1), now, clip(e.Message)
		s.journal.add(e)
	}
}

// clip makes one line of bounded length.
func clip(text string) string {
	if len(text) > maxMessage {
		text = strings.ToValidUTF8(text[:maxMessage-len("...")], "") + "..."
	}
	return strings.ReplaceAll(text, "\n", " ")
}

// listed names the first few of n things.
func listed(n int, name func(int) string) string {
	var names []string
	for i := range min(n, maxListed) {
		names = append(names, name(i))
	}
	if n > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), n-maxListed)
	}
	return strings.Join(names, ", ")
}

// numbered returns words such as "bundle 3" or "bundles 0-7,12", for numbers that ascend.
func numbered(noun string, numbers []int) string {
	if len(numbers) != 1 {
		noun += "s"
	}
	var runs []string
	for rest := numbers; len(rest) > 0; {
		if len(runs) == maxListed {
			return fmt.Sprintf("%s %s and %d more", noun, strings.Join(runs, ","), len(rest))
		}
		n, run := 1, strconv.Itoa(rest[0])
		for n < len(rest) && rest[n] == rest[0]+n {
			n++
		}
		if n > 1 {
			run += "-" + strconv.Itoa(rest[n-1])
		}
		runs, rest = append(runs, run), rest[n:]
	}
	return noun + " " + strings.Join(runs, ",")
}

func (s *State) tellElected(order *pb.Entry_NameCluster) {
	if order.Leader != "" {
		s.told = append(s.told, &pb.Event{
			Kind: "elected", Subject: pb.Event_HEAD, Name: order.Leader, Message: fmt.Sprintf("head %s leads the cluster, in term %d", order.Leader, order.Term),
		})
	}
}

func (s *State) tellJoined(node *pb.Node, returning bool) {
	verb, gpus := "joined", "no GPU"
	if returning {
		verb = "is back"
	}
	if len(node.Gpus) > 0 {
		gpus = wording.Count(len(node.Gpus), deviceWord(node, ""))
	}
	s.tellOfNode(node.Name, "joined", info, fmt.Sprintf("%s at %s, with %s", verb, node.Address, gpus))
}

func deviceWord(node *pb.Node, accelerator string) string {
	if gpus := node.GetGpus(); accelerator == "" && len(gpus) > 0 && gpus[0].Simulated {
		return "simulated GPU"
	}
	return strings.TrimSuffix(cmp.Or(accelerator, placement.GPU), "s")
}

func (s *State) tellDrain(drain *pb.Drain, now int64) {
	predicate := "is draining: it gets no new work"
	if left := math.Round(float64(drain.DeadlineUnixNano-now) / 1e9); left > 0 {
		predicate += ", and what is left there moves in " + wording.Count(int(left), "second")
	} else if drain.DeadlineUnixNano != 0 {
		predicate += ", and what is there moves now"
	}
	s.tellOfNode(drain.Node, "draining", info, predicate)
}

// tellPlaced says where the bundles with these indices now are.
func (s *State) tellPlaced(group *pb.Group, at []int) {
	byNode := map[string][]int{}
	for _, b := range at {
		byNode[group.Bundles[b].Node] = append(byNode[group.Bundles[b].Node], b)
	}
	nodes := slices.Sorted(maps.Keys(byNode))
	places := listed(len(nodes), func(i int) string {
		here := byNode[nodes[i]]
		var gpus []int
		accelerator := Accelerator(group, here[0])
		for _, b := range here {
			if Accelerator(group, b) == accelerator {
				gpus = append(gpus, Numbers[int](group.Bundles[b].Gpus)...)
			}
		}
		if slices.Sort(gpus); len(gpus) == 0 {
			return nodes[i]
		}
		return nodes[i] + " (" + numbered(deviceWord(s.Nodes[nodes[i]], accelerator), slices.Compact(gpus)) + ")"
	})
	switch {
	case group.State == pb.Group_PENDING:
		s.tell(group, "placed", info, "was placed on "+places)
	case group.Bundles[at[0]].Growth != 0:
		s.tell(group, "placed", info, "has its new "+numbered("bundle", at)+" placed on "+places)
	default:
		s.tell(group, "moved", info, "moved "+numbered("bundle", at)+" to "+places)
	}
}

// where returns the indices of the chosen bundles.
func where(group *pb.Group, chosen func(int, *pb.Bundle) bool) (at []int) {
	for i, bundle := range group.Bundles {
		if chosen(i, bundle) {
			at = append(at, i)
		}
	}
	return at
}

// tellLost comes before the bundles on a dead node are given up.
func (s *State) tellLost(group *pb.Group, node string) {
	if at := where(group, func(_ int, b *pb.Bundle) bool { return b.Node == node }); len(at) > 0 {
		s.tell(group, "lost", warning, "lost "+numbered("bundle", at)+" with node "+node).Node = node
	}
}

// tellEvicted comes before the chosen bundles are marked as leaving.
func (s *State) tellEvicted(group *pb.Group, cause string, chosen func(int, *pb.Bundle) bool) {
	if at := where(group, func(i int, b *pb.Bundle) bool { return b.Node != "" && b.Leaving == "" && chosen(i, b) }); len(at) > 0 {
		e := s.tell(group, "evicted", warning, "must move "+numbered("bundle", at)+": "+cause)
		if node := group.Bundles[at[0]].Node; !slices.ContainsFunc(at, func(b int) bool { return group.Bundles[b].Node != node }) {
			e.Node = node
		}
	}
}

// tellDegraded speaks of a job that has just lost instances, if it has enough left.
func (s *State) tellDegraded(group *pb.Group) {
	if job := s.Jobs[group.Id]; job == nil || job.Outcome != pb.Job_UNDECIDED || !Viable(group) {
		return
	}
	for _, role := range group.Roles {
		if whole, all := wholeInstances(group, role), len(Kept(role)); whole < all && !role.NeedsAll {
			s.tell(group, "degraded", warning, fmt.Sprintf("runs on with %d of the %d instances of role %q", whole, all, role.Spec.Name))
		}
	}
}

func (s *State) tellScaled(group *pb.Group, counts map[string]uint32) {
	roles := slices.Sorted(maps.Keys(counts))
	s.tell(group, "resized", info, "was scaled to "+listed(len(roles), func(i int) string {
		return fmt.Sprintf("%s of role %q", wording.Count(int(counts[roles[i]]), "instance"), roles[i])
	}))
}

func (s *State) tellEnded(job *pb.Job) {
	switch group := s.Groups[job.Id]; job.Outcome {
	case pb.Job_SUCCEEDED:
		s.tell(group, "succeeded", info, "succeeded")
	case pb.Job_FAILED:
		s.told = append(s.told, s.ofFailedJob(job))
	default:
		s.tell(group, "stopped", info, "was stopped: "+job.Cause)
	}
}

// culprit names the worker of a failure.
func culprit(f *pb.Failure, withInstance bool) string {
	role := f.Role
	if withInstance && f.Instance > 0 {
		role += " instance " + strconv.Itoa(int(f.Instance))
	}
	return fmt.Sprintf("%s rank %d on node %s", role, f.Rank, f.Node)
}

// ofFailedWorker returns an event whose sentence can be added to. An actor's rank says which one it is.
func (s *State) ofFailedWorker(group *pb.Group, f *pb.Failure) *pb.Event {
	e := s.about(group)
	e.Kind, e.Severity, e.Node = "worker_failed", warning, f.Node
	e.Message = fmt.Sprintf("in %s, %s failed: %s", s.Title(group), culprit(f, e.Subject == pb.Event_JOB), f.Exit.GetCause())
	return e
}

// tellSteps comes before the updates are made. For each role it tells of the first instance that takes each kind of step, and counts the others.
func (s *State) tellSteps(group *pb.Group, roles map[string]*pb.Role, updates []*pb.Entry_SetInstances_Update) {
	type step struct{ role, kind string }
	var order []step
	takers := map[step][]*pb.Entry_SetInstances_Update{}
	for _, update := range updates {
		if kind := stepKind(roles[update.Role].Instances[update.Index], update.Instance); kind != "" {
			key := step{update.Role, kind}
			if takers[key] = append(takers[key], update); len(takers[key]) == 1 {
				order = append(order, key)
			}
		}
	}
	for _, key := range order {
		spec, all := roles[key.role].Spec, takers[key]
		first := all[0].Instance
		workers := fmt.Sprintf("%s of role %q", wording.Count(len(all)*int(spec.InstanceSize), "worker"), spec.Name)
		if spec.Program.Actor != "" {
			workers = wording.Count(len(all), strconv.Quote(spec.Name)+" actor")
		}
		switch key.kind {
		case "started":
			s.tell(group, key.kind, info, "started "+workers)
		case "restarted":
			s.tell(group, key.kind, info, fmt.Sprintf("started %s again, in generation %d", workers, first.Generation))
		default:
			e := s.ofFailedWorker(group, first.Failure)
			if first.State == pb.Instance_WAITING && !first.Failure.Exit.GetLost() {
				e.Message += fmt.Sprintf("; restart %d of %d follows", first.Restarts, spec.MaxRestarts)
			}
			if len(all) > 1 {
				e.Message += fmt.Sprintf("; %s failed too", wording.Count(len(all)-1, "other instance"))
			}
			s.told = append(s.told, e)
		}
	}
}

// stepKind returns the kind of event for a step of an instance, or "". A failure is told
// once all the workers are accounted for, since only then is it settled who is to blame.
func stepKind(before, after *pb.Instance) string {
	switch {
	case !Active(before) && Active(after) && len(before.Workers) == 0:
		return "started"
	case !Active(before) && Active(after):
		return "restarted"
	case Active(before) && (after.State == pb.Instance_WAITING || after.State == pb.Instance_FAILED) && after.Failure != nil && after.Eviction == "":
		return "worker_failed"
	}
	return ""
}
