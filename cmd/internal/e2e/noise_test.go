//go:build faults

package e2e

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
)

func (l listener) descriptors() int { return len(must(os.ReadDir(l.proc + "/fd"))) }

// peakMiB is the most memory that the listener's process has ever had resident.
func (l listener) peakMiB() int {
	kib := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(must(os.ReadFile(l.proc + "/status")))[1]
	return must(strconv.Atoi(string(kib))) >> 10
}

// unharmed runs disturb on each listener, and checks that the site still serves, and has kept or spent little on it.
func (s *site) unharmed(disturb func(listener)) {
	for _, l := range s.listeners() {
		descriptors, peak := l.descriptors(), l.peakMiB()
		disturb(l)
		s.eventually(l.String()+" to give back its descriptors", func() bool { return l.descriptors() <= descriptors+16 })
		if now := l.peakMiB(); now > peak+64 {
			s.t.Errorf("%v went from %d to %d MiB", l, peak, now)
		}
	}
	s.serves()
}

// nonsense returns random bytes, alone and behind what each protocol would take for the start of a huge frame.
func nonsense() (streams [][]byte) {
	random := rand.NewChaCha8([32]byte{})
	for _, start := range []string{
		"", "\x00", "\x01", "\xff\xff\xff\xff\xff\xff\xff\xff",
		"\x16\x03\x01\x40\x00\x01\xff\xff\xff",                          // TLS: a hello of 16 MiB.
		"\xff\xff\xff\xff\x07",                                          // A link: a frame of 2 GiB.
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\xff\xff\xff\x04\x00",          // gRPC: settings of 16 MiB.
		"\x0a\x7f\xff\xff\xff",                                          // Gossip: 2 GiB of ciphertext.
		"\x00\xce\xf7\x85\x3c\x01" + "\x00\x00\x00\x80\x00\x00\x00\x00", // A store: a key of 2 GiB.
	} {
		rest := make([]byte, 128<<10)
		must(random.Read(rest))
		streams = append(streams, append([]byte(start), rest...))
	}
	return streams
}

func TestNoiseAndOversizedFramesHarmNothing(t *testing.T) {
	s := newSite(t)
	hangsUp := func(l listener, conn net.Conn, stream []byte) {
		defer conn.Close()
		must(0, conn.SetDeadline(time.Now().Add(patience)))
		_, _ = conn.Write(stream) // It may hang up before the end.
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("%v did not hang up on %.16q", l, stream)
		}
	}
	s.unharmed(func(l listener) {
		if l.network == "udp" {
			s.scatter(l)
			return
		}
		for _, stream := range nonsense() {
			hangsUp(l, l.dial(), stream)
		}
		if l.network == "unix" {
			return
		}
		// The same from a member of the cluster, as from one that has gone wrong.
		keys, spoken := s.speaks(l)
		for _, protocol := range spoken {
			for _, stream := range nonsense()[3:] {
				hangsUp(l, must(l.secure(keys, protocol)), stream)
			}
		}
		if slices.Contains(spoken, mux.RPC) {
			s.refusesHugeRequests(l)
		}
	})
	for _, daemon := range s.daemons {
		if n := len(regexp.MustCompile(`(?m)^\S+\t(WARN|ERROR)\tgossip.*packet`).FindAllString(daemon.Output(), -1)); n > 0 {
			t.Errorf("%v has logged %d lines about strangers' packets", daemon.Cmd.Args, n)
		}
	}
}

func (s *site) scatter(l listener) {
	conn := l.dial()
	defer conn.Close()
	for _, stream := range nonsense() {
		for _, size := range []int{0, 1, 2, 13, 28, 29, 45, 1400, 65000} {
			must(conn.Write(stream[:size]))
		}
	}
	// A ping that follows them would be lost if it found the socket's buffer full.
	port := strings.ToUpper(strconv.FormatInt(int64(conn.RemoteAddr().(*net.UDPAddr).Port)|1<<16, 16)[1:])
	drained := regexp.MustCompile(":" + port + ` \S+ 07 \w+:00000000 `)
	s.eventually(l.String()+" to read its packets", func() bool { return drained.Match(must(os.ReadFile("/proc/self/net/udp"))) })
	s.answersOnlyItsOwnGossip(l)
}

func (s *site) refusesHugeRequests(l listener) {
	channel := channelOver(func() (net.Conn, error) { return l.secure(s.keys, mux.RPC) })
	defer channel.Close()
	huge, refused := &pb.Chunk{Data: bytes.Repeat([]byte{1}, 65<<20)}, false
	for _, path := range []string{pb.Blobs_Put_FullMethodName, pb.Logs_Read_FullMethodName} {
		refused = refused || status.Code(call(channel, path, huge, patience)) == codes.ResourceExhausted
	}
	if !refused {
		s.t.Errorf("%v did not refuse a request of 65 MiB", l)
	}
}

func TestIdleConnectionsLockNobodyOut(t *testing.T) {
	// A port that waited for each to time out would take longer to reach a caller than the caller waits.
	const idle, kept = 3 * 1024, 1024
	s := newSite(t)
	s.unharmed(func(l listener) {
		if l.network != "tcp" {
			return // Only its owner can connect to a node's Unix socket.
		}
		keys, spoken := s.speaks(l)
		before := l.descriptors()
		for i := range idle {
			conn := l.dial()
			defer conn.Close()
			if i%2 == 0 && keys != nil {
				_, _ = io.WriteString(conn, "\x16\x03\x01") // Half of a TLS record's header. It may have made way already.
			}
		}
		switch {
		case s.isHTTP(l):
			s.answers("http://"+l.address+"/healthz", "", http.StatusOK)
		case keys == nil:
			s.servesOnlyItsHosts(l) // A store keeps a connection for each rank, so it has a higher bound.
			return
		default:
			conn, err := mux.Dialer{Network: mux.OS{}, Keys: keys}.Dial(t.Context(), l.address, spoken[0])
			if err != nil {
				t.Fatalf("%v is locked: %v", l, err)
			}
			conn.Close()
		}
		if now := l.descriptors(); now > before+kept+64 {
			t.Errorf("%v went from %d to %d descriptors", l, before, now)
		}
	})
}
