//go:build linux

package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/muster/muster/bench/peers/party"
)

// A network says where ranks are, among the hosts that the script makes.
type network bool

const (
	loopback network = false // All on the first host.
	shaped   network = true  // Each on a host of its own.

	// The shaped links' bytes a second, and how many they let through at once.
	lineRate, burst = 400e6 / 8, 256 << 10
)

var lastPort = 20000 // Nothing else is on these hosts, and the system picks higher ones.

func newPort() int {
	lastPort++
	return lastPort
}

// seat starts some ranks, and says where each is.
func (n network) seat(t *team, size int, backend string, command []string) (ranks processes, seats []party.Seat) {
	key, port := rand.Text()+rand.Text(), newPort()
	for rank := range size {
		host, seat := "host0", party.Seat{Rank: rank, Size: size, IP: "127.0.0.1", Device: "lo", Key: key, Backend: backend}
		if n == shaped {
			host, seat.IP, seat.Device = fmt.Sprint("host", rank), fmt.Sprint("10.3.0.", rank+1), "eth0"
		}
		seats = append(seats, seat)
		seats[rank].Master = fmt.Sprint(seats[0].IP, ":", port)
		ranks = append(ranks, t.start(slices.Concat([]string{"ip", "netns", "exec", host}, command)))
	}
	return ranks, seats
}

// carries checks by the kernel's counters that a move brings some bytes to the last party's host over TCP, or that it does not.
func (t *team) carries(overTCP bool, bytes int64, move func()) {
	before := t.received()
	move()
	seen := t.received() - before
	t.require(overTCP == (seen >= bytes), "%d bytes crossed the network, of %d; over TCP should be %v", seen, bytes, overTCP)
}

func (t *team) received() (total int64) {
	if t.err() != nil {
		return 0
	}
	table, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/dev", t.processes[len(t.processes)-1].command.Process.Pid))
	t.check(err)
	for row := range strings.Lines(string(table)) {
		var bytes int64
		_, counters, _ := strings.Cut(row, ":")
		_, _ = fmt.Sscan(counters, &bytes) // The headings have none.
		total += bytes
	}
	return total
}

// allows reports whether so many bytes can cross one link in that time.
func (n network) allows(bytes int64, seconds float64) bool {
	return n == loopback || seconds >= float64(bytes-burst)/lineRate
}
