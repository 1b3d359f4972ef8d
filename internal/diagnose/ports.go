package diagnose

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/diagnose/diagnosis"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
)

const (
	// maxNeighbours is how many other nodes try a node's ports.
	maxNeighbours = 7
	here          = "this machine"
)

// neighbours returns the nodes that follow m in the list, round its end.
func neighbours(nodes []*member, m *member) (next []*member) {
	at := slices.Index(nodes, m)
	for i := 1; i <= min(maxNeighbours, len(nodes)); i++ {
		next = append(next, nodes[(at+i)%len(nodes)])
	}
	return next
}

// greet learns a member's version and clock, or says why not.
func (d Doctor) greet(ctx context.Context, m *member) {
	ask := func(ctx context.Context, remote pb.DiagnosisClient) error {
		for range 2 { // The first call also connects.
			sent := time.Now()
			reply, err := remote.Knock(ctx, &pb.Knocking{})
			if err != nil {
				return err
			}
			m.version, m.doubt = reply.Version, time.Since(sent)/2
			m.ahead = time.Unix(0, reply.UnixNano).Sub(sent.Add(m.doubt))
		}
		return nil
	}
	var err error
	for tries := 0; tries < 2 && m.version == ""; tries++ { // One stall should not cost a member all its checks.
		err = d.call(ctx, m, diagnosis.KnockTime, ask)
	}
	switch {
	case errors.Is(err, refusal{errOld}):
		m.add(Fail, "version", "not checked: "+err.Error(), agreements[0].advice)
	case m.version == "" && err != nil:
		m.add(Fail, "node", "not checked: "+err.Error(), "see its log, and run `muster doctor` on its machine")
	}
}

func (d Doctor) call(ctx context.Context, m *member, limit time.Duration, call func(context.Context, pb.DiagnosisClient) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	channel, err := d.Dialer.Channel(m.address)
	if err != nil {
		return err
	}
	defer channel.Close()
	return explain(channel, call(ctx, pb.NewDiagnosisClient(channel)))
}

// A try is one port, as seen from one place. Its failure is empty if it was reached.
type try struct {
	from    string
	port    *pb.Knocking_Port
	failure string
}

// knockAt tries a member's ports from here, and from those witnesses that answer.
func (d Doctor) knockAt(ctx context.Context, m *member, workerPorts []string, witnesses []*member) []try {
	ports := []*pb.Knocking_Port{{Kind: pb.Knocking_Port_TCP, Address: m.address}, {Kind: pb.Knocking_Port_UDP, Address: m.address}}
	for _, address := range workerPorts {
		ports = append(ports, &pb.Knocking_Port{Kind: pb.Knocking_Port_WORKER, Address: address})
	}
	witnesses = slices.DeleteFunc(slices.Clone(witnesses), func(w *member) bool { return w == m || w.version == "" })
	if d.Dialer.Keys == nil {
		m.add(Note, "ports", "without the token, only a plain TCP connection was tried", "copy the token file from a head, or set MUSTER_TOKEN")
		ports = []*pb.Knocking_Port{{Kind: pb.Knocking_Port_WORKER, Address: m.address}}
	}
	// A head that is silent would cost every node of a large cluster the whole wait, to no purpose.
	if m.version == "" {
		witnesses = witnesses[:min(len(witnesses), atOnce/2)]
	}
	tries := make([][]try, 1+len(witnesses))
	forEach(append([]*member{nil}, witnesses...), func(i int, witness *member) {
		from, asked, failures := here, ports, []string(nil)
		switch {
		case witness == nil: // A driver calls actors, but does not use the data interface, which comes last if it is another.
			asked = ports[:min(len(ports), 3)]
		case witness.info.Name == "": // A head dials no worker.
			asked = ports[:2]
		}
		if witness == nil {
			failures = diagnosis.Knock(ctx, d.Dialer, asked)
		} else {
			// One that has fallen silent since it was greeted has no say.
			_ = d.call(ctx, witness, 2*diagnosis.KnockTime, func(ctx context.Context, remote pb.DiagnosisClient) error {
				reply, err := remote.Knock(ctx, &pb.Knocking{Ports: asked})
				from, failures = witness.node, reply.GetFailures()
				return err
			})
		}
		for j, failure := range failures[:min(len(failures), len(asked))] {
			tries[i] = append(tries[i], try{from, asked[j], failure})
		}
	})
	return slices.Concat(tries...)
}

// judgePorts gives one finding for each port and cause of failure.
func judgePorts(m *member, tries []try) {
	type trouble struct {
		kind             pb.Knocking_Port_Kind
		address, failure string
	}
	var troubles []trouble
	from, kinds, places := map[trouble][]string{}, map[pb.Knocking_Port_Kind]bool{}, here
	for _, t := range tries {
		if t.port.Address == m.address && t.port.Kind == pb.Knocking_Port_WORKER { // It was tried without the token.
			t.port = &pb.Knocking_Port{Kind: pb.Knocking_Port_TCP, Address: m.address}
		}
		if kinds[t.port.Kind] = true; t.from != here {
			places = here + " and from the cluster"
		}
		if key := (trouble{t.port.Kind, t.port.Address, t.failure}); t.failure != "" {
			if from[key] = append(from[key], t.from); len(from[key]) == 1 {
				troubles = append(troubles, key)
			}
		}
	}
	if len(troubles) == 0 {
		var names []string
		for _, kind := range slices.Sorted(maps.Keys(kinds)) {
			names = append(names, strings.Replace(kind.String(), "WORKER", "worker", 1))
		}
		m.add(OK, "ports", fmt.Sprintf("reached from %s: %s", places, strings.Join(names, ", ")), "")
	}
	for _, t := range troubles {
		_, number, _ := net.SplitHostPort(t.address)
		level, port := Fail, fmt.Sprintf("%v port %s", t.kind, number)
		advice := fmt.Sprintf("if it runs, open %s in the firewall, and check its --listen and --advertise", port)
		onlyHere := slices.Equal(from[t], []string{here})
		switch {
		case t.failure == diagnosis.WrongToken:
			advice = "copy the token file from its machine, or set MUSTER_TOKEN to that cluster's"
		case t.failure == diagnosis.Silent:
			advice = "see whether it is stopped, hung or overloaded, and whether the network drops large packets"
		case t.kind == pb.Knocking_Port_WORKER:
			port, advice = "its worker ports", "give the node --worker-ports, open that range for TCP in the firewall, and check its --data-interface"
			if onlyHere {
				level, advice = Warn, "a driver that calls actors from this machine needs them: "+advice
			}
		case t.kind == pb.Knocking_Port_UDP && slices.ContainsFunc(troubles, func(other trouble) bool {
			return other.kind == pb.Knocking_Port_TCP && slices.Equal(from[other], from[t])
		}):
			continue // The finding about TCP says enough.
		case t.kind == pb.Knocking_Port_UDP && onlyHere:
			level, advice = Warn, "only a head or node on this machine needs it: "+advice
		}
		m.add(level, "ports", fmt.Sprintf("%s cannot be reached from %s: %s", port, Some(from[t]), t.failure), advice)
	}
}

// judgeAddresses finds those that tell others to dial loopback, when not all do.
func judgeAddresses(members []*member) (all []Finding) {
	var local []string
	for _, m := range members {
		if host := mux.Host(m.address); host == "localhost" || net.ParseIP(host).IsLoopback() {
			local = append(local, m.node)
		}
	}
	switch len(local) {
	case 0:
		return nil
	case len(members):
		return []Finding{{Note, "address", local, "all listen on loopback, so no other machine can join", "to span machines, give the head --listen with an address that they reach"}}
	}
	return []Finding{{Warn, "address", local, "others are told to dial a loopback address, which works only on the same machine", "give it --listen or --advertise with an address that the others reach"}}
}
