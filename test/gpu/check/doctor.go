package main

import (
	"context"
	"errors"
	"strings"
)

// doctor must find what this program has found by itself. Its findings go into the report.
func (m *machine) doctor(ctx context.Context) (string, error) {
	printed, err := execute(ctx, m.path("bin", "muster"), "doctor")
	if err == nil && !strings.Contains(printed, m.gpu.Name()) {
		err = errors.New("it does not name the GPU:\n" + printed)
	}
	findings, _, _ := strings.Cut(printed, "\n\n")
	return "\n" + findings, err
}
