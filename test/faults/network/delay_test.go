//go:build faults

package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/test/faults/internal/lab"
)

// delay holds back each packet that some machines send. Many kernels lack netem, and TUN devices may be root's alone.
// So the packets are routed into a cable that ends at the desk, and the test puts them on the bridge later.
func (l *lan) delay(by time.Duration, senders ...*machine) cure {
	var cures []cure
	for _, m := range senders {
		name := fmt.Sprint("late", serial.Add(1))
		l.desk.feed("ip -batch -", "link add %s up type veth peer name to-%[1]s netns %d", name, m.keeper)
		cable := l.tap(name)
		raw, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW)
		l.Check(err)
		var line sync.WaitGroup
		line.Go(func() { forwardLate(cable, raw, by) })
		end := sync.OnceFunc(func() {
			l.desk.feed("ip -batch -", "link delete %s", name) // Its route goes with it.
			cable.Close()
			line.Wait()
			unix.Close(raw)
		})
		l.Cleanup(end)
		cures = append(cures, end)
		// Without offloads, what comes out of the cable is single packets with their checksums.
		m.feed("ethtool --features to-"+name+" tx off", "")
		// Answers still come in on eth0, which a strict check of the reverse path would refuse.
		m.feed("tee /proc/sys/net/ipv4/conf/eth0/rp_filter", "2")
		m.feed("ip -batch -", "link set to-%s arp off up\nroute prepend %s/25 dev to-%[1]s src %[3]s", name, l.ip(0), m.ip)
	}
	return together(cures...)
}

// tap returns the IPv4 packets that reach one of the desk's devices, one for each read.
func (l *lan) tap(name string) *os.File {
	device, err := net.InterfaceByName(name)
	l.Check(err)
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	l.Check(err)
	ipv4 := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_IP))
	l.Check(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 4<<20), unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: ipv4, Ifindex: device.Index}))
	return os.NewFile(uintptr(fd), name)
}

// forwardLate sends on the packets from cable, in order, until that ends.
func forwardLate(cable *os.File, raw int, by time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	queue := make(chan packet, 4096)
	go func() {
		defer close(queue)
		for {
			data := make([]byte, 1500)
			n, err := cable.Read(data)
			if err != nil {
				return
			}
			queue <- packet{data[:n], time.Now().Add(by)}
		}
	}()
	for p := range queue {
		time.Sleep(time.Until(p.due))
		_ = unix.Sendto(raw, p.data, 0, &unix.SockaddrInet4{Addr: [4]byte(p.data[16:20])}) // Then it is lost.
	}
}

// The tests under delay would pass without any, so this one holds the delay itself.
func TestDelayedPacketsArriveLate(t *testing.T) {
	l := newLAN(lab.New(t))
	m := l.addMachine("far")
	refusal := func() time.Duration {
		began := time.Now()
		if _, err := new(net.Dialer).DialContext(l.Ctx, "tcp", m.ip+":7400"); !errors.Is(err, unix.ECONNREFUSED) {
			t.Fatalf("a closed port gave %v", err)
		}
		return time.Since(began)
	}
	const by = 500 * time.Millisecond
	end := l.delay(by, m)
	if took := refusal(); took < by {
		t.Errorf("an answer that is delayed by %v came after %v", by, took)
	}
	end()
	refusal()
}
