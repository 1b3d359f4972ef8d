package main

import (
	"context"
	"fmt"
	"regexp"
	"strings"
)

var gpuFails = regexp.MustCompile(`(?m)^FAIL +(driver|gpus|cuda|nccl) `)

// doctor must find the GPU that this program has. Its exit code does not count, since a NIC without a cable is no fault of Muster's.
func (m *machine) doctor(ctx context.Context) (string, error) {
	printed, _ := command(ctx, m.path("bin", "muster"), "doctor").CombinedOutput()
	findings, _, _ := strings.Cut(string(printed), "\n\n")
	if !strings.Contains(findings, m.gpu.Name()) || gpuFails.MatchString(findings) {
		return "", fmt.Errorf("it does not find the GPU in good order:\n%s", findings)
	}
	return "found:\n" + findings, nil
}
