package ledger

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/internal/wording"
	"github.com/muster/muster/placement"
)

// FindJob is FindJobIn the default namespace.
func (s *State) FindJob(key string) (*pb.Job, error) { return s.FindJobIn("", key) }

// FindJobIn returns the job with an id, or with a name in a namespace. A live one comes before the latest ended one.
func (s *State) FindJobIn(namespace, key string) (*pb.Job, error) {
	name := scope(namespace, key)
	if job := cmp.Or(s.Jobs[key], s.Jobs[s.jobNames[name]]); job != nil {
		return job, nil
	}
	for _, id := range slices.Backward(s.endedJobs) {
		if job := s.Jobs[id]; s.jobName(job) == name {
			return job, nil
		}
	}
	return nil, fmt.Errorf("job %q %w%s; `muster job list --all-namespaces` shows the jobs", key, ErrNotFound, name.within())
}

func (s *State) submitJob(order *pb.Entry_SubmitJob, now int64) error {
	if s.Groups[order.Id] != nil {
		return nil
	}
	name := scope(order.Request.GetNamespace(), order.Name)
	if s.jobNames[name] != "" {
		return fmt.Errorf("a job named %q %w%s: stop it with `muster job stop %s`, or choose another name",
			order.Name, ErrExists, name.within(), Argument(name.namespace, order.Name))
	}
	if err := cmp.Or(naming.Check(order.Name), s.checkGroup(order.Id, order.Request)); err != nil {
		return err
	}
	if err := checkJobRoles(order); err != nil {
		return err
	}
	s.Jobs[order.Id] = &pb.Job{Id: order.Id, Name: order.Name}
	s.jobNames[name] = order.Id
	group := s.newGroup(order.Id, order.Request, order.Owner, now)
	group.Job = order.Id
	workers := 0
	for _, spec := range order.Roles {
		s.newRole(group, spec)
		workers += len(spec.Bundles)
	}
	s.tell(group, "submitted", info, "was submitted, with "+wording.Count(workers, "worker"))
	return nil
}

func checkJobRoles(order *pb.Entry_SubmitJob) error {
	workers, seen := 0, map[string]bool{}
	for _, spec := range order.Roles {
		if err := checkRole(spec, len(order.Request.Bundles)); err != nil {
			return err
		}
		switch workers += len(spec.Bundles); {
		case seen[spec.Id]:
			return fmt.Errorf("%w: the job has two roles with the id %q", placement.ErrInvalid, spec.Id)
		case spec.PublicName != "":
			return fmt.Errorf("%w: role %q has a public name, which only spawned actors can have", placement.ErrInvalid, spec.Name)
		case workers > maxWorkers:
			return fmt.Errorf("%w: a job has at most %d workers", ErrFull, maxWorkers)
		}
		seen[spec.Id] = true
	}
	return nil
}

// stopJob decides how a job ends, and tells its workers to stop. The first decision stands.
func (s *State) stopJob(order *pb.Entry_StopJob) error {
	job, err := s.FindJob(order.Id)
	if err != nil || job.Outcome != pb.Job_UNDECIDED {
		return err
	}
	job.Outcome, job.Failure, job.Cause = order.Outcome, order.Failure, order.Cause
	group := s.Groups[job.Id]
	for _, role := range group.Roles {
		role.Stopping = true
	}
	s.bySession.remove(group.Owner.GetSession(), group.Id)
	group.Owner = nil
	s.touch(group.Id)
	return nil
}

func (s *State) endJob(id string, now int64) error {
	job := s.Jobs[id]
	if job.GetOutcome() == pb.Job_UNDECIDED || job.EndedUnixNano != 0 {
		return fmt.Errorf("the end of job %q is %w", id, ErrStale)
	}
	job.EndedUnixNano = now
	delete(s.jobNames, s.jobName(job))
	s.remove(s.Groups[id], "its job ended")
	s.tellEnded(job)
	s.endedJobs = remember(s.endedJobs, id, func(id string) {
		delete(s.Jobs, id)
		delete(s.Groups, id)
	})
	return nil
}
