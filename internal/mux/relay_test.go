package mux

import (
	"context"
	"io"
	"sync"
	"testing"
)

func TestRelayCarriesALinkToTheLeaderAndNowhereElse(t *testing.T) {
	leader, leaderAddress, dialer := serve(t, Link)
	socket, packets, err := OS{}.Listen(anyPort)
	if err != nil {
		t.Fatal(err)
	}
	packets.Close()
	follower := Serve(socket, dialer.Keys, leader.log, Relay, Link)
	defer follower.Close()
	var serving sync.WaitGroup
	defer serving.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	serving.Go(func() { dialer.ServeRelay(ctx, follower.Listener(Relay), func() string { return leaderAddress }) })
	through := socket.Addr().String()

	astray := must(dialer.DialThrough(ctx, through, through))
	defer astray.Close()
	if n, err := astray.Read(make([]byte, 1)); err == nil {
		t.Fatalf("a connection for another address than the leader's gave %d bytes", n)
	}

	near := must(dialer.DialThrough(ctx, through, leaderAddress))
	defer near.Close()
	must(io.WriteString(near, "there"))
	far := must(leader.Listener(Link).Accept())
	defer far.Close()
	must(io.WriteString(far, "back!"))
	for want, conn := range map[string]io.Reader{"there": far, "back!": near} {
		if got := must(io.ReadAll(io.LimitReader(conn, 5))); string(got) != want {
			t.Errorf("read %q, want %q", got, want)
		}
	}
	near.Close()
	if _, err := far.Read(make([]byte, 1)); err == nil {
		t.Error("the leader's end has outlived the node's")
	}
}
