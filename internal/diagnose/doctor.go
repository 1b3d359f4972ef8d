package diagnose

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/machine/exam"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/release"
)

// A Doctor checks machines.
type Doctor struct {
	// Dialer has no keys if there is no token.
	Dialer mux.Dialer
	// Timeout bounds each step of an examiner.
	Timeout time.Duration
	// Progress is told how many nodes are done, by several goroutines.
	Progress func(done, total int)
}

// A member is a head or a node, and what is known of it.
type member struct {
	findings
	address string
	info    client.NodeInfo
	// version is empty unless it has answered. Its clock is then ahead of this machine's, give or take doubt.
	version      string
	ahead, doubt time.Duration
	facts        exam.Facts
}

// Here checks this machine with the examiner at program, and that it reaches heads, if any are given.
func (d Doctor) Here(ctx context.Context, program string, heads []string) []Finding {
	m := &member{}
	m.add(OK, "version", "Muster "+release.Version, "")
	d.examine(ctx, m, func() (*session, error) {
		process, err := exam.Start(program, os.Environ(), exam.Setting{})
		if err != nil {
			return nil, refusal{err}
		}
		return &session{process.Exchange, process.Close}, nil
	})
	all := m.all
	for _, address := range heads {
		head := &member{findings: findings{node: "head " + address}, address: address}
		judgePorts(head, d.knockAt(ctx, head, nil, nil))
		if d.Dialer.Keys != nil && !slices.ContainsFunc(head.all, func(f Finding) bool { return f.Level == Fail }) {
			d.greet(ctx, head)
		}
		if head.version != "" && head.version != release.Version {
			head.add(Warn, "version", fmt.Sprintf("Muster %s, against %s on this machine", head.version, release.Version), agreements[0].advice)
		}
		all = append(all, head.all...)
	}
	return fold(all)
}

// Cluster checks the heads and the chosen nodes. Some of all the nodes try their ports.
func (d Doctor) Cluster(ctx context.Context, headList []client.HeadInfo, chosen, all []client.NodeInfo) []Finding {
	var heads, nodes, dead []*member
	for _, info := range headList {
		head := &member{findings: findings{node: "head " + info.Address}, address: info.Address}
		if heads = append(heads, head); info.State == client.HeadDown {
			head.add(Fail, "node", "down: "+info.Reason, "start it again, or remove it with `muster head remove`")
		}
	}
	for _, info := range slices.Concat(chosen, bystanders(chosen, all)) {
		node := &member{findings: findings{node: info.Name}, address: info.Address, info: info}
		if info.State == client.NodeDead {
			if info.Drain != nil {
				node.add(Note, "node", "drained, and not running", "")
			} else {
				node.add(Fail, "node", "dead: "+info.Cause, "see its log, and start it again")
			}
			dead = append(dead, node)
		} else {
			nodes = append(nodes, node)
		}
	}
	patients := nodes[:len(chosen)-len(dead)]
	forEach(slices.Concat(heads, nodes), func(_ int, m *member) { d.greet(ctx, m) })
	heard := slices.DeleteFunc(slices.Clone(nodes), func(m *member) bool { return m.version == "" })

	var done atomic.Int64
	d.Progress(0, len(patients))
	members := slices.Concat(heads, patients)
	forEach(members, func(i int, m *member) {
		if i < len(heads) {
			judgePorts(m, d.knockAt(ctx, m, nil, slices.Concat(heads, heard)))
			return
		}
		d.visit(ctx, m, slices.Concat(heads, neighbours(heard, m)))
		d.Progress(int(done.Add(1)), len(patients))
	})
	found := slices.Concat(compare(members), judgeAddresses(members))
	for _, m := range slices.Concat(members, dead) {
		if m.version != "" {
			m.add(OK, "version", "Muster "+m.version, "")
		}
		found = append(found, m.all...)
	}
	return fold(found)
}

// bystanders returns a few of the live nodes that were not chosen.
func bystanders(chosen, all []client.NodeInfo) (others []client.NodeInfo) {
	names := map[string]bool{}
	for _, node := range chosen {
		names[node.Name] = true
	}
	for _, node := range all {
		if len(others) < maxNeighbours && !names[node.Name] && node.State != client.NodeDead {
			others = append(others, node)
		}
	}
	return others
}

// visit examines a node, and has witnesses try its ports.
func (d Doctor) visit(ctx context.Context, m *member, witnesses []*member) {
	var workerPorts []string
	open := func() (*session, error) { return remoteSession(ctx, d.Dialer, m.address, false) }
	if m.version != "" && d.examine(ctx, m, open) {
		s, err := open()
		if err == nil {
			defer s.close()
			var reply exam.Reply
			reply, err = s.ask(ctx, d.Timeout, exam.Request{Step: exam.Listen})
			workerPorts = reply.Listening
		}
		if err != nil {
			m.add(Fail, "ports", "a worker could not listen: "+err.Error(), "check the node's --worker-ports and --data-interface")
		}
	}
	judgePorts(m, d.knockAt(ctx, m, workerPorts, witnesses))
}

// readings are an examiner's steps, each with the check that fails if it crashes or hangs.
var readings = []struct {
	step          exam.Step
	check, advice string
}{
	{exam.ReadSystem, "system", "see whether the machine is overloaded, or the disk of its data folder hangs"},
	{exam.ReadNVML, "driver", seeDriver},
	{exam.ReadCUDA, "cuda", seeDriver},
	{exam.ReadNCCL, "nccl", "install NCCL again, or name another in MUSTER_NCCL_LIBRARY"},
	{exam.ReadRDMA, "rdma", seeVerbs},
}

// examine reads and judges a machine's facts, with a new examiner after each that fails. It reports whether one could be had.
func (d Doctor) examine(ctx context.Context, m *member, open func() (*session, error)) bool {
	var s *session
	for _, reading := range readings {
		var reply exam.Reply
		var err error
		if s == nil {
			if s, err = open(); err == nil {
				defer s.close()
			}
		}
		if err == nil {
			reply, err = s.ask(ctx, d.Timeout, exam.Request{Step: reading.step})
		}
		if _, refused := errors.AsType[refusal](err); refused {
			m.add(Fail, "node", "not checked: "+err.Error(), "see its log, and run `muster doctor` on its machine")
			return false
		} else if err != nil {
			m.add(Fail, reading.check, "the check failed, as a worker would: "+err.Error(), reading.advice)
			s.close()
			s = nil
		}
		m.facts.Add(reply.Facts)
	}
	judge := machine{findings: &m.findings, Facts: m.facts}
	for _, gpu := range m.info.GPUs {
		if gpu.Simulated {
			judge.simulated++
		}
		if gpu.Fault != "" {
			m.add(Fail, "gpus", fmt.Sprintf("GPU %d is out of service: %s", gpu.Index, gpu.Fault), resetAdvice)
		}
	}
	judge.judge()
	return true
}
