//go:build install || deploy

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// sh runs a script in the machine's home, which must succeed.
func (m *machine) sh(script string, patterns ...string) *process {
	m.t.Helper()
	return m.spawn("/bin/bash", "-euc", script).exits(0, patterns...)
}

// build runs a script with the test's own environment, which has Go and its caches. It may take minutes.
func build(t *testing.T, dir, script string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "/bin/bash", "-euc", script)
	command.Dir, command.Env = dir, append(os.Environ(), "MAKEFLAGS=", "GOPROXY=off")
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func checkout(t *testing.T, path string) string {
	path, err := filepath.Abs(filepath.Join("../../..", path))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func source(t *testing.T, path string) string {
	data, err := os.ReadFile(checkout(t, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func (m *machine) write(path, text string) {
	path = filepath.Join(m.dir, path)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		m.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(strings.TrimLeft(text, "\n")), 0o700); err != nil {
		m.t.Fatal(err)
	}
}
