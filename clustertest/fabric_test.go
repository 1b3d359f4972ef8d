package clustertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	os.Setenv("GORACE", "atexit_sleep_ms=0") // Else each reaper lingers for a second.
	goleak.VerifyTestMain(m)
}

// brief is how long the tests wait for what must not come.
const brief = 50 * time.Millisecond

// ends is a connection from member a to member b.
type ends struct {
	*fabric
	address string
	a, b    net.Conn
	packets net.PacketConn
}

func connect(t *testing.T) ends {
	e := ends{fabric: newFabric()}
	t.Cleanup(e.close)
	listener, packets, err := e.from("b").Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	e.address, e.packets = listener.Addr().String(), packets
	e.assign(e.address, "b")
	if e.a, err = e.from("a").Dial(t.Context(), e.address); err != nil {
		t.Fatal(err)
	}
	if e.b, err = listener.Accept(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(listener.Close(), packets.Close(), e.a.Close(), e.b.Close()) })
	return e
}

// sender returns a's socket for packets.
func (e ends) sender(t *testing.T) net.PacketConn {
	listener, packets, err := e.from("a").Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(listener.Close(), packets.Close()) })
	return packets
}

func read(conn net.Conn, within time.Duration) (string, error) {
	buffer := make([]byte, 16)
	_ = conn.SetReadDeadline(time.Now().Add(within))
	n, err := conn.Read(buffer)
	return string(buffer[:n]), err
}

func TestPartitionHoldsBytesBackUntilItHeals(t *testing.T) {
	e := connect(t)
	e.isolate([]string{"b"})
	_, _ = io.WriteString(e.a, "ping")
	_, _ = io.WriteString(e.b, "pong")
	for _, conn := range []net.Conn{e.a, e.b} {
		if text, err := read(conn, brief); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%q crossed the partition (%v)", text, err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), brief)
	defer cancel()
	if _, err := e.from("a").Dial(ctx, e.address); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a dial across the partition gave %v", err)
	}
	e.heal()
	for want, conn := range map[string]net.Conn{"pong": e.a, "ping": e.b} {
		if text, err := read(conn, time.Minute); text != want {
			t.Errorf("got %q (%v), want %q", text, err, want)
		}
	}
}

func TestPartitionDropsPackets(t *testing.T) {
	e := connect(t)
	sender := e.sender(t)
	e.isolate([]string{"a"})
	_, _ = sender.WriteTo([]byte("lost"), e.packets.LocalAddr())
	e.isolate([]string{"a", "b"})
	_, _ = sender.WriteTo([]byte("kept"), e.packets.LocalAddr())
	buffer := make([]byte, 4)
	if _, _, err := e.packets.ReadFrom(buffer); string(buffer) != "kept" {
		t.Errorf("got %q (%v)", buffer, err)
	}
}

func TestKilledMemberSaysNoMoreAndIsMissedOnlyOnceReachable(t *testing.T) {
	e := connect(t)
	e.isolate([]string{"b"})
	e.setDown("b", true)
	_, _ = io.WriteString(e.b, "goodbye")
	if _, err := read(e.a, brief); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a death crossed the partition: %v", err)
	}
	e.heal()
	if text, err := read(e.a, time.Minute); text != "" || !errors.Is(err, io.EOF) {
		t.Errorf("got %q (%v)", text, err)
	}
	if _, err := e.from("a").Dial(t.Context(), e.address); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a dial to a dead member gave %v", err)
	}
}

func TestKilledMemberDoesNotTakeOthersForDead(t *testing.T) {
	e := connect(t)
	e.setDown("a", true)
	if _, err := e.from("a").Dial(t.Context(), e.address); !errors.Is(err, syscall.ENETDOWN) {
		t.Errorf("a dead member's dial to a live one gave %v", err)
	}
}

func TestRulesCoverOnlyTheirRoutes(t *testing.T) {
	routes := []route{{"a", "b"}, {"b", "a"}, {"a", "c"}, {"c", "a"}, {"b", "c"}, {"a", "a"}, {everywhere, "a"}}
	for want, r := range map[string]rule{
		"[{a b}]":                   {from: []string{"a"}, to: []string{"b"}},
		"[{a b} {b a}]":             {from: []string{"a"}, to: []string{"b"}, bothWays: true},
		"[{b a} {c a}]":             {from: []string{Others}, to: []string{"a"}},
		"[{a c} {c a} {b c}]":       {from: []string{"a", "b"}, to: []string{Others}, bothWays: true},
		"[{a b} {b a} {a c} {c a}]": {from: []string{"a"}, to: []string{Others}, bothWays: true},
	} {
		if got := fmt.Sprint(slices.DeleteFunc(slices.Clone(routes), func(way route) bool { return !r.covers(way) })); got != want {
			t.Errorf("%+v covers %s, want %s", r, got, want)
		}
	}
}

func TestOneWayCutHoldsBackOneDirectionAndEveryDial(t *testing.T) {
	e := connect(t)
	lift := e.impose(rule{from: []string{"b"}, to: []string{"a"}})
	_, _ = io.WriteString(e.a, "ping")
	_, _ = io.WriteString(e.b, "pong")
	if text, err := read(e.b, time.Minute); text != "ping" {
		t.Errorf("the open direction gave %q (%v)", text, err)
	}
	if text, err := read(e.a, brief); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("%q crossed the cut (%v)", text, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), brief)
	defer cancel()
	if _, err := e.from("a").Dial(ctx, e.address); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a dial that can get no answer gave %v", err)
	}
	lift()
	if text, err := read(e.a, time.Minute); text != "pong" {
		t.Errorf("after the cut came %q (%v)", text, err)
	}
}

func TestDelayHoldsBackBytesAndPacketsAndKeepsTheStreamInOrder(t *testing.T) {
	e := connect(t)
	sender := e.sender(t)
	lift := e.impose(rule{from: []string{"a"}, to: []string{Others}, delay: brief})
	sent := time.Now()
	_, _ = sender.WriteTo([]byte("late"), e.packets.LocalAddr())
	if _, _, err := e.packets.ReadFrom(make([]byte, 4)); err != nil || time.Since(sent) < brief {
		t.Errorf("a packet came after %v (%v)", time.Since(sent), err)
	}
	sent = time.Now()
	_, _ = io.WriteString(e.a, "1")
	if text, err := read(e.b, time.Minute); text != "1" || time.Since(sent) < brief {
		t.Errorf("%q came after %v (%v)", text, time.Since(sent), err)
	}
	_, _ = io.WriteString(e.a, "2")
	lift()
	_, _ = io.WriteString(e.a, "3")
	e.a.Close()
	if rest, err := io.ReadAll(e.b); string(rest) != "23" {
		t.Errorf("got %q (%v)", rest, err)
	}
}
