package metrics

import "github.com/prometheus/client_golang/prometheus"

// Head has a head's metrics.
type Head struct {
	*set
	Leader, HasLeader, DiskFull, DiskHung, Term, Index Gauge
	CommitTime, PlacementTime                          prometheus.Observer
	Restarts, Deaths                                   prometheus.Counter
	RPCs                                               *prometheus.CounterVec
	RPCTime                                            *prometheus.HistogramVec

	// These describe the cluster, so only the leader has them.
	Heads, Nodes, GPUs, SimulatedGPUs, CPUs, Memory, Resources, Groups, Jobs, DegradedJobs, Waiting, OldestWait Gauge
}

// NewHead returns metrics that are all zero.
func NewHead() *Head {
	s := newSet()
	return &Head{
		set:        s,
		Leader:     s.gauge("muster_head_leader", "1 if this head leads, and 0 if not."),
		HasLeader:  s.gauge("muster_head_has_leader", "1 if this head knows of a leader, and 0 if not."),
		DiskFull:   s.gauge("muster_head_disk_full", "1 while this head stores nothing for want of room, and 0 otherwise."),
		DiskHung:   s.gauge("muster_head_disk_hung", "1 while this head stores nothing because a write hangs, and 0 otherwise."),
		Term:       s.gauge("muster_raft_term", "This head's raft term, which grows with each election."),
		Index:      s.gauge("muster_raft_applied_index", "The index of the last entry in this head's ledger."),
		CommitTime: s.histogram("muster_raft_commit_duration_seconds", "Time to commit and apply an entry while this head led. Its count is that of the commits.").WithLabelValues(),
		RPCs:       s.counter("muster_rpcs_total", "Calls that this head has finished, by their gRPC status code.", "method", "code"),
		RPCTime:    s.histogram("muster_rpc_duration_seconds", "Time to answer a call that is not a stream.", "method"),

		PlacementTime: s.histogram("muster_placement_duration_seconds", "Time that the scheduler computed for one placement, or for one long search.").WithLabelValues(),
		Restarts:      s.counter("muster_restarts_total", "Restarts of actors and of jobs' instances after a failure, while this head led.").WithLabelValues(),
		Deaths:        s.counter("muster_node_deaths_total", "Nodes that this head has declared dead, without those that left in good order.").WithLabelValues(),

		Heads:         s.gauge("muster_heads", "Heads that have a vote, whether or not they run. Leader only."),
		Nodes:         s.gauge("muster_nodes", "Nodes that are alive, draining or dead. The last 1,000 dead ones count. Leader only.", "state"),
		GPUs:          s.gauge("muster_gpus", "GPUs of live nodes that are used, free, draining (free on a draining node) or faulty. Leader only.", "state"),
		SimulatedGPUs: s.gauge("muster_simulated_gpus", "How many of those GPUs are simulated. Leader only."),
		CPUs:          s.gauge("muster_cpus", "CPUs of live nodes that are used, free or draining. Leader only.", "state"),
		Memory:        s.gauge("muster_memory_bytes", "Memory of live nodes that is used (reserved), free or draining. Leader only.", "state"),
		Resources:     s.gauge("muster_resources", "The same for each other resource, of the first 32 by name. Leader only.", "resource", "state"),
		Groups:        s.gauge("muster_groups", "Groups that are pending, created or rescheduling, without those of jobs. Leader only.", "state"),
		Jobs: s.gauge("muster_jobs",
			"Jobs that are pending, running or stopping, and of the last 1,000 to end those that succeeded, failed or were stopped. Leader only.", "state"),
		DegradedJobs: s.gauge("muster_degraded_jobs", "Running jobs that lack some of their instances. Leader only."),
		Waiting:      s.gauge("muster_waiting_groups", "Groups and jobs that wait for a place, for a repair or to grow. Leader only."),
		OldestWait: s.gauge("muster_oldest_pending_age_seconds",
			"Time since the oldest pending group or job was submitted or last preempted, or 0 if there is none. Leader only."),
	}
}
