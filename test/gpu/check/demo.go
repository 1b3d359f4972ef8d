package main

import (
	"context"
	"fmt"
	"strings"
)

// demo runs the demo's job with all nodes on the GPU. That would go on without NCCL, so its output is checked.
func (m *machine) demo(ctx context.Context) (string, error) {
	const decoders = 2
	printed, err := execute(ctx, m.path("bin", "demo"), "-bin", m.path("bin"), "-one-gpu")
	if err != nil || m.noNCCL != nil {
		return "on one GPU, without NCCL", err
	}
	if strings.Count(printed, " over nccl in ") != decoders {
		return "", fmt.Errorf("the decode workers' weights did not all go over nccl:\n%s", printed)
	}
	return "on one GPU, with weights over nccl", nil
}
