package main

import "testing"

func TestTheUsualHTTPPortIsLeftToALocalPeer(t *testing.T) {
	for _, c := range []struct {
		listen, want string
		peers        []string
	}{
		{"0.0.0.0:7400", "127.0.0.1:7401", nil},
		{"127.0.0.1:0", "127.0.0.1:0", nil},
		{"127.0.0.1:65535", "127.0.0.1:0", nil},
		{"127.0.0.1:7400", "127.0.0.1:0", []string{"127.0.0.1:7400", "127.0.0.1:7401"}},
		{"127.0.0.1:7401", "127.0.0.1:7402", []string{"127.0.0.1:7400", "127.0.0.1:7401"}},
		{"0.0.0.0:7400", "127.0.0.1:7401", []string{"192.0.2.77:7401"}}, // Nothing is sent to it.
	} {
		if got := usualHTTP(t.Context(), c.listen, c.peers); got != c.want {
			t.Errorf("%s among %v got %s, want %s", c.listen, c.peers, got, c.want)
		}
	}
}
