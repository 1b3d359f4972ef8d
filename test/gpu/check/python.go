package main

import (
	"context"
	"strings"
)

// torchTensors runs torch_tensors.py on the copy of the Python package that lies beside it.
func (m *machine) torchTensors(ctx context.Context) {
	const name = "torch tensors through the Python package"
	if m.python.Usable == "" {
		m.add(notRun, name, m.interpreter+" is not Python 3.10 or later with a torch that has a GPU")
		return
	}
	args := []string{m.interpreter, "-B", m.path("python", "torch_tensors.py"), "cuda:0"}
	if m.noNCCL == nil {
		args = append(args, "nccl")
	}
	m.run(ctx, name, func(ctx context.Context) (string, error) {
		printed, err := execute(ctx, args[0], args[1:]...)
		printed = strings.TrimSpace(printed)
		return "torch " + m.python.Usable + ": " + printed[strings.LastIndex(printed, "\n")+1:], err
	})
}
