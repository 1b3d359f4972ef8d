package muster_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/muster/muster/"

// layers is the table in docs/architecture.md, read from the top left. A package
// may import only what comes after it. A folder that is not listed counts as the
// nearest listed one above it.
var layers = slices.Concat(
	[]string{".", "cmd/head", "cmd/node", "cmd/muster", "cmd/internal", "examples", "bench", "test", "python"},
	[]string{"clustertest", "internal/judge", "internal/local"},
	[]string{"internal/diagnose", "internal/exam/examiner"},
	[]string{"internal/head", "internal/node", "internal/dashboard", "worker", "client"},
	[]string{"actors"},
	[]string{"weights/sglang", "weights", "kvcache"},
	[]string{"internal/nccltest", "transport/internal/grouptest", "transport/nccl", "transport/collective", "transport/auto", "transport/rdma", "transport/shm", "transport/tcp", "transport/store", "transport/internal/shmbackend", "transport/internal/conformance", "transport/internal/rdmabackend", "transport/internal/core",
		"transport/cuda", "transport", "cluster", "internal/exam", "internal/attach", "internal/express", "internal/calls", "internal/codec", "internal/owner", "internal/metrics", "internal/meter", "internal/timing",
		"internal/web", "internal/link", "internal/gpu", "internal/mux", "internal/backup", "internal/blob", "internal/datadir", "internal/ports", "internal/logging", "internal/printable"},
	[]string{"internal/ledger", "internal/planfile", "job", "placement", "internal/placefile", "internal/yamlfile", "internal/auth", "internal/pb", "internal/release", "internal/exampletest"},
)

func layerOf(dir string) int {
	for ; dir != "."; dir = filepath.Dir(dir) {
		if i := slices.Index(layers, dir); i >= 0 {
			return i
		}
	}
	return -1
}

// imports returns what the source of each folder imports, for any platform. Tests may import anything.
func imports(t *testing.T) map[string][]string {
	byDir := map[string][]string{}
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			byDir[filepath.Dir(path)] = append(byDir[filepath.Dir(path)], imported)
		}
		return err
	})
	if err != nil || len(byDir["client"]) == 0 {
		t.Fatalf("cannot read the source: %v", err)
	}
	return byDir
}

func TestPackagesImportOnlyFromBelow(t *testing.T) {
	for dir, all := range imports(t) {
		if layerOf(dir) < 0 {
			t.Errorf("%s has no place among the layers", dir)
		}
		for _, imported := range all {
			if inside, own := strings.CutPrefix(imported, module); own && layerOf(inside) < layerOf(dir) {
				t.Errorf("%s imports %s, which is above it", dir, inside)
			}
		}
	}
}

func TestPureLogicHasNoClockOrIO(t *testing.T) {
	all := imports(t)
	for _, dir := range []string{"placement", "internal/ledger"} {
		for _, impure := range []string{"os", "net", "time", "syscall"} {
			if slices.Contains(all[dir], impure) {
				t.Errorf("%s imports %s", dir, impure)
			}
		}
	}
}

func TestNativeCodeStaysInTheBindings(t *testing.T) {
	bindings := []string{"transport/cuda/internal/driver", "transport/rdma/internal/verbs", "transport/nccl/internal/library", "python/libmuster"}
	for dir, all := range imports(t) {
		for _, imported := range all {
			nvml := strings.Contains(imported, "go-nvml") || imported == module+"internal/gpu/driver"
			if nvml && dir != "cmd/node" && dir != "internal/gpu/driver" || imported == "C" && !slices.Contains(bindings, dir) {
				t.Errorf("%s imports %s", dir, imported)
			}
		}
	}
}

func TestOnlyTestsLinkPorcupine(t *testing.T) {
	const recorder = "internal/judge/history"
	for dir, all := range imports(t) {
		for _, imported := range all {
			if (strings.Contains(imported, "porcupine") || imported == module+recorder) && dir != recorder && !strings.HasPrefix(dir, "test/") {
				t.Errorf("%s imports %s", dir, imported)
			}
		}
	}
}
