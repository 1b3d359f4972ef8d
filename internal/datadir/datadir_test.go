package datadir

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func mustOpen(t *testing.T, path, kind string, version int) *Dir {
	t.Helper()
	d, err := Open(path, kind, version)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d
}

func wantRefusal(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range append(parts, "--data-dir") {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error = %v, want it to say %q", err, part)
		}
	}
}

func contents(dir string) map[string]string {
	files := map[string]string{}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		content, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		files[entry.Name()] = string(content)
	}
	return files
}

func TestOpenCreatesAPrivateMarkedFolder(t *testing.T) {
	base := t.TempDir()
	t.Chdir(base)
	d := mustOpen(t, "a/b", "head", 3)
	if got, want := d.Path("raft", "log"), filepath.Join(base, "a/b/raft/log"); got != want {
		t.Errorf("Path = %s, want %s", got, want)
	}
	if info, err := os.Stat(d.Path()); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the folder is %v, %v", info, err)
	}
	if got := contents(d.Path())[formatFile]; got != "muster head 3\n" {
		t.Errorf("FORMAT = %q", got)
	}
}

func TestFolderInUseNamesItsHolder(t *testing.T) {
	dir := t.TempDir()
	d := mustOpen(t, dir, "head", 1)
	for _, kind := range []string{"head", "node"} {
		_, err := Open(dir, kind, 1)
		wantRefusal(t, err, dir, fmt.Sprintf("in use by a head (pid %d ", os.Getpid()), "stop it")
		if !errors.Is(err, ErrInUse) {
			t.Errorf("%v does not match ErrInUse", err)
		}
	}
	if err := errors.Join(d.Close(), d.Close()); err != nil {
		t.Error(err)
	}
	mustOpen(t, dir, "head", 1)
}

func TestChildDoesNotInheritTheLock(t *testing.T) {
	d := mustOpen(t, t.TempDir(), "node", 1)
	// Prints a line for each descriptor, so that silence cannot pass.
	script := `for fd in /dev/fd/*; do if [ "$fd" -ef "$0" ]; then echo lock; else echo other; fi; done`
	out, err := exec.Command("sh", "-c", script, d.Path(lockFile)).Output()
	if err != nil || !strings.Contains(string(out), "other") || strings.Contains(string(out), "lock") {
		t.Errorf("the child's descriptors: %q, %v", out, err)
	}
}

func TestForeignFolderIsRefusedAndLeftAlone(t *testing.T) {
	for marked, want := range map[string]string{
		"muster node 2\n":          "data of a node, not of a head",
		"muster head 3\nmore: 1\n": "newer Muster wrote it (format 3, and this one reads up to 2)",
		"A4 portrait":              "damaged or not Muster's",
		"":                         "damaged or not Muster's",
	} {
		for _, files := range []map[string]string{{formatFile: marked}, {formatFile: marked, lockFile: "node 1 x\n"}} {
			dir := t.TempDir()
			for name, content := range files {
				if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			for range 2 { // The first refusal must not keep the lock.
				_, err := Open(dir, "head", 2)
				wantRefusal(t, err, dir, want)
			}
			if got := contents(dir); !maps.Equal(got, files) {
				t.Errorf("the folder went from %q to %q", files, got)
			}
		}
	}
}

func TestUpgradedFolderIsRefusedByTheOlderRelease(t *testing.T) {
	dir := t.TempDir()
	mustOpen(t, dir, "node", 1).Close()
	mustOpen(t, dir, "node", 2).Close()
	_, err := Open(dir, "node", 1)
	wantRefusal(t, err, "newer Muster")
}

func TestUnusablePath(t *testing.T) {
	file := mustOpen(t, t.TempDir(), "node", 1).Path(formatFile)
	for path, want := range map[string]string{file: "is a file", file + "/below": "is a file", "": "no data folder"} {
		_, err := Open(path, "node", 1)
		wantRefusal(t, err, want)
	}
	// No mode keeps root out, so this failure is given rather than caused.
	wantRefusal(t, explain("/data", &os.PathError{Op: "mkdir", Path: "/data", Err: syscall.EACCES}), "/data is not writable")
}
