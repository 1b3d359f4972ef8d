//go:build torch

package main

import (
	"os"
	"testing"
)

func TestTorchsRanksFollowTheirOrdersOnTheCPU(t *testing.T) {
	t.Setenv("GLOO_SOCKET_IFNAME", "lo")
	server, err := listenStore()
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	children := newFamily(t.Context())
	plan := broadcast{size: 1 << 20, master: server.Addr().String(), backend: "gloo"}
	torch, err := plan.start(children, "torch", os.Getenv("TORCH_PYTHON"), "-c", torchBroadcast, "cpu")
	if err == nil {
		_, err = alternate(t.Context(), torch)
	}
	if err := children.end(err); err != nil {
		t.Fatal(err)
	}
}
