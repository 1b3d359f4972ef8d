//go:build verbs && softroce

package rdmabackend

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Tests with the tag softroce make devices and take links down, so they run only in the guest of softroce-run.

func inGuest(t *testing.T) {
	t.Helper()
	if os.Getenv("SOFTROCE_GUEST") == "" {
		t.Fatal("this test changes the network, and runs only in the guest of `make test-rdma`")
	}
}

func shell(t *testing.T, format string, args ...any) {
	t.Helper()
	inGuest(t)
	if output, err := exec.Command("sh", "-ec", fmt.Sprintf(format, args...)).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

// A card is a Soft-RoCE device that a test has plugged into the guest's switch.
type card struct {
	*testing.T
	// name is the device's. Its interface is name+"e", and the switch's port name+"p".
	name string
}

var cards int

// plug returns a card with an address in each subnet, given as a format such as "198.51.100.%d/24".
func plug(t *testing.T, mtu int, subnets ...string) card {
	t.Helper()
	cards++
	c := card{t, fmt.Sprint("lab", cards)}
	script := fmt.Sprintf("link add %[1]se mtu %[2]d type veth peer name %[1]sp mtu 9000\nlink set %[1]sp master switch up\nlink set %[1]se up\n", c.name, mtu)
	for _, subnet := range subnets {
		if script += fmt.Sprintf("address add "+subnet+" dev %se", cards, c.name); strings.Contains(subnet, ":") {
			script += " nodad"
		}
		script += "\n"
	}
	shell(t, "echo '%s' | ip -batch -; rdma link add %s type rxe netdev %[2]se", script, c.name)
	t.Cleanup(func() { shell(t, "rdma link delete %s; ip link delete %[1]se", c.name) })
	return c
}

const (
	subnet4 = "198.51.100.%d/24"
	subnet6 = "2001:db8:1::%d/64"
)

// cable takes the switch's port up or down. It starts no program, which would outlast a transfer.
func (c card) cable(up bool) {
	c.Helper()
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	must(c, err)
	defer unix.Close(socket)
	request, err := unix.NewIfreq(c.name + "p")
	must(c, err)
	must(c, unix.IoctlIfreq(socket, unix.SIOCGIFFLAGS, request))
	flags := request.Uint16() &^ unix.IFF_UP
	if up {
		flags |= unix.IFF_UP
	}
	request.SetUint16(flags)
	must(c, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
}

// received returns how many bytes have come over the card's link.
func (c card) received() int { return c.counter("/sys/class/net/" + c.name + "e/statistics/rx_bytes") }

func (c card) counter(file string) int {
	c.Helper()
	text, err := os.ReadFile(file)
	must(c, err)
	count, err := strconv.Atoi(strings.TrimSpace(string(text)))
	must(c, err)
	return count
}

// movesOver checks that reads come over the cards' links and by no other way, until
// one read has used them all. A rail that wakes very late may miss a read.
func (p *pair) movesOver(c copying, cards ...card) {
	p.Helper()
	p.eventually("a read use every link", func() bool {
		shares, total := make([]int, len(cards)), 0
		for i, card := range cards {
			shares[i] = card.received()
		}
		p.moves(c)
		for i, card := range cards {
			shares[i] = card.received() - shares[i]
			total += shares[i]
		}
		if total < len(c.to) {
			p.Fatalf("the links carried %d bytes of %d", total, len(c.to))
		}
		return slices.Min(shares) >= min(len(c.to), 512<<10)
	})
}

// rails returns the routes that near dialled, with their MTUs.
func (p *pair) rails() (routes []string) {
	for _, entry := range p.log.FilterMessage("rdma rail").All() {
		routes = append(routes, fmt.Sprint(entry.ContextMap()["route"], " MTU ", entry.ContextMap()["mtu"]))
	}
	return routes
}

func (p *pair) wantRails(count int, words ...string) {
	p.Helper()
	routes := p.rails()
	for _, word := range words {
		if !strings.Contains(strings.Join(routes, "\n"), word) {
			p.Errorf("no rail has %q: %q", word, routes)
		}
	}
	if len(routes) != count {
		p.Errorf("got the rails %q; want %d", routes, count)
	}
}
