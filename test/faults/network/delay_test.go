//go:build faults

package network

import (
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// delay holds back each packet that some machines send. Many kernels lack netem, so the packets are routed to a TUN
// device, and the test puts them on the bridge later. On a machine without TUN devices it says so, and delays nothing.
func (l *lan) delay(by time.Duration, senders ...*machine) cure {
	var cures []cure
	for _, m := range senders {
		name := fmt.Sprint("late", serial.Add(1))
		tun, err := openTUN(name)
		if err != nil {
			l.Logf("packets are not delayed: %v", err)
			break
		}
		raw, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW)
		l.Check(err)
		var line sync.WaitGroup
		line.Go(func() { forwardLate(tun, raw, by) })
		end := sync.OnceFunc(func() {
			tun.Close() // The device goes, and its route with it.
			line.Wait()
			unix.Close(raw)
		})
		l.Cleanup(end)
		cures = append(cures, end)
		l.desk.feed("ip -batch -", "link set %s netns %d", name, m.keeper)
		// Answers still come in on eth0, which a strict check of the reverse path would refuse.
		m.feed("tee /proc/sys/net/ipv4/conf/eth0/rp_filter", "2")
		m.feed("ip -batch -", "link set %s up\nroute prepend %s/25 dev %[1]s src %[3]s", name, l.ip(0), m.ip)
	}
	return together(cures...)
}

func openTUN(name string) (*os.File, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open /dev/net/tun: %w", err)
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("make a TUN device: %w", err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// forwardLate sends on the IPv4 packets from tun, in order, until that is closed.
func forwardLate(tun *os.File, raw int, by time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	queue := make(chan packet, 4096)
	go func() {
		defer close(queue)
		for {
			data := make([]byte, 1500)
			n, err := tun.Read(data)
			if err != nil {
				return
			} else if data[0]>>4 == 4 {
				queue <- packet{data[:n], time.Now().Add(by)}
			}
		}
	}()
	for p := range queue {
		time.Sleep(time.Until(p.due))
		_ = unix.Sendto(raw, p.data, 0, &unix.SockaddrInet4{Addr: [4]byte(p.data[16:20])}) // Then it is lost.
	}
}
