package main

import (
	"fmt"
	"log"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/cluster"
	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/timing"
)

type member struct {
	contract.Gossip
	contract.Member
	port *mux.Port
}

// counted adds up the packets that the members send.
type counted struct {
	net.PacketConn
	bytes *atomic.Int64
}

func (c counted) WriteTo(packet []byte, to net.Addr) (int, error) {
	c.bytes.Add(int64(len(packet)))
	return c.PacketConn.WriteTo(packet, to)
}

func startMember(name string, sent *atomic.Int64) member {
	socket, packets, err := mux.OS{}.Listen("127.0.0.1:0")
	must(err)
	m := member{Member: contract.Member{Name: name, Generation: contract.NewGeneration(), Address: socket.Addr().String()}}
	m.port = mux.Serve(socket, keys, zap.NewNop(), mux.Gossip)
	m.Gossip = get(cluster.Start(ctx, contract.GossipConfig{
		Self: m.Member, Streams: m.port.Listener(mux.Gossip), Packets: counted{packets, sent},
		Dialer: mux.Dialer{Network: mux.OS{}, Keys: keys}, Probe: timing.Default().Probe, Log: zap.NewNop(),
	}))
	return m
}

func (m member) kill() {
	must(m.Close())
	m.port.Close()
}

func gossip() {
	const size, deaths, while = 100, 10, 20 * time.Second
	fmt.Printf("%d members of the real gossip, in one process\n", size)
	var members []member
	var sent atomic.Int64
	agree := func() bool {
		return !slices.ContainsFunc(members, func(m member) bool { return len(m.Members()) != len(members) })
	}
	row("each knows every other after", "%.1f s", timed(func() {
		for i := range size {
			if members = append(members, startMember(fmt.Sprint("member-", i), &sent)); i > 0 {
				must(members[i].Join(ctx, members[0].Address))
			}
		}
		await("the members to know each other", agree)
	}).Seconds())
	time.Sleep(5 * time.Second)
	sent.Store(0)
	percent := load(while, process(os.Getpid()))[0]
	row("an idle member takes", "%.2f%% of a core, and sends %.0f bytes a second by UDP", percent/size, float64(sent.Load())/size/while.Seconds())
	if !agree() {
		log.Fatal("a member that lives was taken for dead")
	}

	var times []time.Duration
	for range deaths {
		victim := members[len(members)-1]
		members = members[:len(members)-1]
		victim.kill()
		times = append(times, timed(func() { await("the members to know of a death", agree) }))
	}
	slices.Sort(times)
	row("all know of a death after", "median %.1f s, worst %.1f s", times[deaths/2].Seconds(), times[deaths-1].Seconds())
	for _, m := range members {
		m.kill()
	}
}
