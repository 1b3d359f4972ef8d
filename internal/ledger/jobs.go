package ledger

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// FindJob returns the job with an id or name. A live one comes before the latest ended one.
func (s *State) FindJob(key string) (*pb.Job, error) {
	if job := cmp.Or(s.Jobs[key], s.Jobs[s.jobNames[key]]); job != nil {
		return job, nil
	}
	for _, id := range slices.Backward(s.endedJobs) {
		if job := s.Jobs[id]; job.Name == key {
			return job, nil
		}
	}
	return nil, fmt.Errorf("job %q %w; `muster job list` shows the jobs", key, ErrNotFound)
}

func (s *State) submitJob(order *pb.Entry_SubmitJob, now int64) error {
	if s.Groups[order.Id] != nil {
		return nil
	}
	if s.jobNames[order.Name] != "" {
		return fmt.Errorf("a job named %q %w: stop it with `muster job stop %s`, or choose another name", order.Name, ErrExists, order.Name)
	}
	if err := cmp.Or(placement.CheckName(order.Name), s.checkGroup(order.Id, order.Request)); err != nil {
		return err
	}
	if err := checkJobRoles(order); err != nil {
		return err
	}
	s.Jobs[order.Id] = &pb.Job{Id: order.Id, Name: order.Name}
	s.jobNames[order.Name] = order.Id
	group := s.newGroup(order.Id, order.Request, order.Owner, now)
	group.Job = order.Id
	for _, spec := range order.Roles {
		s.newRole(group, spec)
	}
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
	delete(s.jobNames, job.Name)
	s.remove(s.Groups[id], "its job ended")
	s.endedJobs = remember(s.endedJobs, id, func(id string) {
		delete(s.Jobs, id)
		delete(s.Groups, id)
	})
	return nil
}
