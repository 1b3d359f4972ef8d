package cluster

import (
	"bytes"
	"net"
	"testing"
	"time"
)

// memberlist does not authenticate a packet's first byte. With a 0 there it strips padding that was never added, and may panic.
func TestPacketWithItsVersionChangedIsDropped(t *testing.T) {
	member := start(t, newKeys(), "a", anyPort)
	seal := must(newSeal(member.keys.Gossip()))
	const ping, number = "\x00\x81\xa5SeqNo", "\x7f" // As a length of padding, the number is longer than the packet.
	conn := must(net.Dial("udp", member.Address))
	defer conn.Close()
	must(0, conn.SetDeadline(time.Now().Add(patience)))
	must(conn.Write(seal.Seal([]byte{0}, nil, bytes.Repeat([]byte(ping+number), 2), nil)))
	must(conn.Write(seal.Seal([]byte{sealVersion}, nil, []byte(ping+number), nil)))
	answer := make([]byte, 1500)
	if n, err := conn.Read(answer); err != nil || !seal.holds(answer[:n]) {
		t.Errorf("the next ping got %q, %v", answer[:n], err)
	}
}
