package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/machine/exam"
	"github.com/muster/muster/transport/rdma"
)

// queuePairs is the rdma back end's default on hardware.
const queuePairs = 4

// readRate gives Muster and ib_read_bw the same port, and host memory, since most builds of perftest have no CUDA.
func (m *machine) readRate(ctx context.Context) {
	const name = "KV cache, host to host over rdma"
	if m.noRDMA != nil {
		m.add(notRun, name, "no RDMA")
		m.add(notRun, "  beside "+perftestProgram, "no RDMA")
		return
	}
	facts, size := exam.SurveyRDMA(), payload(m.doubles)
	usable := slices.IndexFunc(facts.Ports, func(p exam.Port) bool { return p.Trouble == "" })
	if usable < 0 {
		m.add(failed, name, "no port is usable: "+facts.Unused)
		return
	}
	// A cache is twice the payload, and the back end registers some memory of its own.
	if needed := 3 * size; facts.Memlock >= 0 && facts.Memlock < needed {
		m.add(notRun, name, fmt.Sprintf("it needs to lock %d MiB; raise ulimit -l", needed>>20))
		return
	}
	port := facts.Ports[usable]
	var unfit error
	m.run(ctx, name, func(ctx context.Context) (string, error) {
		p, r := perftest{program: perftestProgram, port: port, reads: size / pieceSize}, rival{name: perftestProgram}
		if unfit = p.try(ctx); unfit == nil {
			r.side = p.sample
		}
		options := rdma.Options{NICs: []string{port.Name}, GIDIndex: &port.GID, QueuePairs: queuePairs}
		detail, err := m.pullRate(ctx, pull{Backend: "rdma", RDMA: options, Direct: true}, r)
		return lines(detail, fmt.Sprintf("from %s to itself, on %d queue pairs", port.Name, queuePairs)), err
	})
	if unfit != nil {
		m.add(notRun, "  beside "+perftestProgram, unfit.Error())
	}
}
