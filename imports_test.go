package muster_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/muster/muster/"

// withinTransport orders the packages that the table lists as one.
var withinTransport = []string{
	"transport/internal/grouptest", "transport/nccl", "transport/collective", "transport/auto", "transport/rdma", "transport/shm", "transport/tcp", "transport/store",
	"transport/internal/shmbackend", "transport/internal/rdmabackend", "transport/internal/conformance", "transport/internal/core", "transport/cuda", "internal/cuda",
}

// layers returns the table in docs/architecture.md, read from the top left. A package may import only what comes after it.
func layers(t *testing.T) []string {
	const page = "docs/architecture.md"
	_, section, _ := strings.Cut(read(t, func(path string) bool { return path == page })[page], "\n## Layers\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var order []string
	for _, row := range regexp.MustCompile("(?m)^\\|[^|]*\\| (`[^|]*`) \\|").FindAllStringSubmatch(section, -1) {
		for dir := range strings.FieldsSeq(strings.ReplaceAll(row[1], "`", "")) {
			if _, err := os.Stat(dir); err != nil {
				t.Errorf("%s lists a layer that is gone: %v", page, err)
			}
			if dir == "transport" {
				order = append(order, withinTransport...)
			}
			order = append(order, dir)
		}
	}
	return order
}

// layerOf counts a folder that is not listed as the nearest listed one above it.
func layerOf(layers []string, dir string) int {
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
	order := layers(t)
	for dir, all := range imports(t) {
		if layerOf(order, dir) < 0 {
			t.Errorf("%s has no place among the layers", dir)
		}
		for _, imported := range all {
			if inside, own := strings.CutPrefix(imported, module); own && layerOf(order, inside) < layerOf(order, dir) {
				t.Errorf("%s imports %s, which is above it", dir, inside)
			}
		}
	}
}

func TestEveryPackageSaysItsJob(t *testing.T) {
	said, comment := map[string]bool{}, regexp.MustCompile(`(?m)^// (Package|Command) \w+.*\n(//.*\n)*package `)
	for path, text := range read(t, func(path string) bool { return strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") }) {
		said[filepath.Dir(path)] = said[filepath.Dir(path)] || comment.MatchString(text)
	}
	for dir, has := range said {
		if !has {
			t.Errorf("%s has no package comment", dir)
		}
	}
}

func TestNoOtherModuleCanUseActorsOrCluster(t *testing.T) {
	for path, text := range read(t, func(path string) bool {
		return slices.Contains([]string{"actors", "cluster"}, filepath.Dir(path)) && strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go")
	}) {
		file, err := parser.ParseFile(token.NewFileSet(), path, text, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		ast.FileExports(file)
		for _, declaration := range file.Decls {
			switch d := declaration.(type) {
			case *ast.FuncDecl:
				if d.Recv == nil && !strings.Contains(text[d.Type.Params.Pos()-1:d.Type.Params.End()-1], " contract.") {
					t.Errorf("%s: %s takes no type of internal/contract, so any program can call it", path, d.Name)
				}
			case *ast.GenDecl:
				t.Errorf("%s exports a %s: move it to internal/contract", path, d.Tok)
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
	bindings := []string{"internal/cuda/internal/driver", "transport/internal/rdmabackend/internal/verbs", "transport/nccl/internal/library", "python/libmuster"}
	for dir, all := range imports(t) {
		for _, imported := range all {
			nvml := strings.Contains(imported, "go-nvml") || imported == module+"internal/machine/gpu/driver"
			if nvml && dir != "cmd/node" && dir != "internal/machine/gpu/driver" || imported == "C" && !slices.Contains(bindings, dir) {
				t.Errorf("%s imports %s", dir, imported)
			}
		}
	}
}

func TestOnlyTestsLinkPorcupine(t *testing.T) {
	const recorder = "internal/testkit/judge/history"
	for dir, all := range imports(t) {
		for _, imported := range all {
			if (strings.Contains(imported, "porcupine") || imported == module+recorder) && dir != recorder && !strings.HasPrefix(dir, "test/") {
				t.Errorf("%s imports %s", dir, imported)
			}
		}
	}
}
