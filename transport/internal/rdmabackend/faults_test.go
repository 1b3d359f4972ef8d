//go:build verbs && softroce

package rdmabackend

import (
	"context"
	"encoding/binary"
	"net"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/transport"
)

// interrupt pulls a card's cable in the middle of a read, whose result it returns.
// The card's link is slowed until then, so the read cannot get in first.
func (p *pair) interrupt(ctx context.Context, card card, pieces ...transport.Piece) <-chan error {
	p.Helper()
	shell(p.T, "tc qdisc add dev %sp root netem rate 2mbit limit 65536", card.name)
	before, result := card.received(), make(chan error, 1)
	go func() { result <- p.link.Read(ctx, pieces, transport.After{}) }()
	p.eventually("the read begin", func() bool { return card.received() > before+32<<10 })
	card.cable(false)
	shell(p.T, "tc qdisc delete dev %sp root", card.name)
	return result
}

func TestReadGoesOnWhenOneOfTwoLinksGoesDown(t *testing.T) {
	a, b, c := plug(t, 9000, subnet4), plug(t, 9000, subnet4), plug(t, 9000, subnet4)
	near := on(a.name, b.name)
	near.QueuePairs = 2
	p := link(t, near, on(c.name))
	data := p.copying(8 << 20)
	must(t, <-p.interrupt(p.ctx, b, data.Piece))
	p.equal(data.to, data.from)
	p.wantNote("rail "+b.name, "failed")
	p.movesOver(data, a)

	b.cable(true)
	p.eventually("the rail come back", func() bool { return p.noted("rail "+b.name, "is back") })
	p.movesOver(data, a, b)
}

func TestStagedReadGoesOnWhenOneOfTwoLinksGoesDown(t *testing.T) {
	a, b, c := plug(t, 9000, subnet4), plug(t, 9000, subnet4), plug(t, 9000, subnet4)
	p := link(t, on(a.name, b.name), on(c.name))
	data := p.copying(4 << 20)
	var pieces []transport.Piece
	for at := data.Length - 512; at >= 0; at -= 512 {
		pieces = append(pieces, transport.Piece{Local: data.Local, LocalOffset: at, Remote: data.Remote, RemoteOffset: at, Length: 512})
	}
	must(t, <-p.interrupt(p.ctx, b, pieces...))
	p.equal(data.to, data.from)
	if len(p.back.Notes()) == 0 {
		t.Error("the source, which wrote, noted no failure")
	}
}

func TestReadFailsWhenTheOnlyLinkGoesDownAndLaterOnesWork(t *testing.T) {
	// The longer one leaves the NIC retrying for hours.
	for ackTimeout, cause := range map[int]string{14: "does not answer", 31: "no completion"} {
		a, b := plug(t, 9000, subnet4), plug(t, 9000, subnet4)
		near := on(a.name)
		near.Silence, near.AckTimeout = 6*time.Second, ackTimeout
		p := link(t, near, on(b.name))
		data := p.copying(4 << 20)
		wantError(t, <-p.interrupt(p.ctx, a, data.Piece), transport.ErrPeerLost, "far", a.name, b.name, "no rdma rail has worked for 6s")
		p.wantNote("failed", cause)
		must(t, p.link.Err())

		a.cable(true)
		p.eventually("the rail come back", func() bool { return p.noted("is back") })
		p.movesOver(data, a)
	}
}

func TestCanceledReadReturnsOnADeadLinkAndNeverLands(t *testing.T) {
	a, b := plug(t, 9000, subnet4), plug(t, 9000, subnet4)
	near := on(a.name)
	near.Silence, near.AckTimeout = time.Hour, 20 // Neither gives up before the cable is back.
	p := link(t, near, on(b.name))
	canceled, other := p.copying(4<<20), p.copying(1<<20)
	ctx, cancel := context.WithCancel(p.ctx)
	result, survivor := p.interrupt(ctx, a, canceled.Piece), make(chan error, 1)
	go func() { survivor <- p.read(other.Piece) }()
	cancel()
	wantError(t, <-result, context.Canceled)
	clear(canceled.to)

	a.cable(true)
	must(t, <-survivor)
	p.equal(other.to, other.from)
	p.equal(canceled.to, make([]byte, len(canceled.to)))
}

func TestTrafficClassShowsOnTheWire(t *testing.T) {
	a, b := plug(t, 9000, subnet4), plug(t, 9000, subnet4)
	near, far := on(a.name), on(b.name)
	near.TrafficClass, far.TrafficClass = 104, 96
	p := link(t, near, far)

	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	tap, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK, 0)
	must(t, err)
	defer unix.Close(tap)
	wire, err := net.InterfaceByName(a.name + "e")
	must(t, err)
	must(t, unix.Bind(tap, &unix.SockaddrLinklayer{Protocol: all, Ifindex: wire.Index}))
	p.moves(p.copying(100))

	var classes []byte
	packet := make([]byte, 9000)
	for n, err := unix.Read(tap, packet); err == nil; n, err = unix.Read(tap, packet) {
		const roce = 4791
		if n > 24 && packet[0] == 0x45 && packet[9] == unix.IPPROTO_UDP && binary.BigEndian.Uint16(packet[22:]) == roce {
			classes = append(classes, packet[1])
		}
	}
	if !slices.Equal(slices.Compact(classes), []byte{104, 96}) {
		t.Errorf("the request and its answer have the classes %v", classes)
	}
}
