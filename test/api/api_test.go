package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// A change's name begins with "breaks" if it does.
type change struct{ name, before, after string }

// verify makes all the changes at once. Those that break must be named in the report, and no others.
func verify(t *testing.T, changes []change, put func(name, text string), open func() record) {
	t.Helper()
	for _, c := range changes {
		put(c.name, c.before)
	}
	recorded := must(open().describe())(t)
	for _, c := range changes {
		put(c.name, c.after)
	}
	r := open()
	report := strings.Join(must(r.breaks(recorded, must(r.describe())(t)))(t), "\n")
	for _, c := range changes {
		if named := strings.Contains(report, c.name); named != strings.HasPrefix(c.name, "breaks") {
			t.Errorf("%s: reported is %v, in:\n%s", c.name, named, report)
		}
	}
}

func TestGo(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "go.mod", "module example.com/m\ngo 1.26\n")
	write(t, "internal/core/core.go", "package core\ntype Wide struct{ A, B int }\ntype Narrow struct{ A int }\ntype Renamed struct{ A, B int }")
	const core = `import "example.com/m/internal/core"; `
	verify(t, []change{
		{"breaks_function", "func F() {}", "func f() {}"},
		{"breaks_signature", `import "io"; func F(io.Reader) {}`, `import "io"; func F(io.Writer) {}`},
		{"breaks_package", "func F() {}", ""},
		{"breaks_interface", "type I interface{ A() }", "type I interface{ A(); B() }"},
		{"breaks_implementer", "type I interface{ s() }; type T int; func (T) s() {}", "type I interface{ s() }; type T int"},
		{"breaks_field", "type T struct{ A, B int }", "type T struct{ A int }"},
		{"breaks_comparing", "type T struct{ A int }", "type T struct{ A int; b []int }"},
		{"breaks_promoted", "type T struct{ *u }; type u int; func (*u) M() {}", "type T struct{ *u }; type u int"},
		{"breaks_receiver", "type T int; func (T) M() {}", "type T int; func (*T) M() {}"},
		{"breaks_fraction", "const C = 0.25", "const C = 0.5"},
		{"breaks_constraint", "type n interface{ A() }; func F[T n](T) {}", "type n interface{ B() }; func F[T n](T) {}"},
		{"breaks_generic", "type T[K comparable] map[K]int; func (T[K]) M(K) {}", "type T[K comparable] map[K]int; func (T[K]) M() {}"},
		{"breaks_alias", core + "type T = core.Wide", core + "type T = core.Narrow"},
		{"breaks_native", "//go:build linux && cgo\nfunc F() {}", "//go:build linux && cgo\nfunc G() {}"},
		{"keeps_additions", "type T struct{ A int }", "type T struct{ A, B int }; func (T) M() {}; var V error"},
		{"keeps_sealed", "type I interface{ s() }", "type I interface{ s(); A() }"},
		{"keeps_options", "type O func(*a); type a struct{ n int }", "type O func(*b); type b struct{ n []int }"},
		{"keeps_handle", "type T struct{ n int }; func (*T) M() {}", "type T struct{ n []int }; func (*T) M() {}"},
		{"keeps_alias", core + "type T = core.Wide", core + "type T = core.Renamed"},
		{"internal/keeps_hidden", "func F() {}", ""},
	}, func(name, text string) {
		if text == "" {
			must(0, os.RemoveAll(name))(t)
			return
		} else if !strings.HasPrefix(text, "//go:build") {
			text = "\n" + text
		}
		write(t, name+"/p.go", strings.Replace(text, "\n", "\n\npackage p\n", 1))
	}, func() record { return goRecord(must(loadSource("."))(t)) })
}

// It needs griffe in the python on PATH, as `make lint-api` has it.
func TestPython(t *testing.T) {
	script := must(os.ReadFile("stubs.py"))(t)
	t.Chdir(t.TempDir())
	write(t, "test/api/stubs.py", string(script))
	changes := []change{
		{"breaks_parameter", "def f(a): ...", "def f(b): ..."},
		{"breaks_keyword", "def f(a, b=1): ...", "def f(a, *, b=1): ..."},
		{"breaks_position", "def f(a, *rest): ...", "def f(a, /, *rest): ..."},
		{"breaks_default", "def f(*, a=1): ...", "def f(*, a=2): ..."},
		{"breaks_export", "__all__ = ['f', 'g']\nf = g = 1", "__all__ = ['g']\nf = g = 1"},
		{"breaks_inherited", "class _B:\n def m(self): ...\nclass C(_B): ...", "class _B: ...\nclass C(_B): ..."},
		{"breaks_base", "class _B(ValueError): ...\nclass C(_B): ...", "class _B(Exception): ...\nclass C(_B): ..."},
		{"breaks_field", "import dataclasses\n@dataclasses.dataclass\nclass C:\n a: int", "import dataclasses\n@dataclasses.dataclass\nclass C:\n a: int\n b: int"},
		{"keeps_additions", "def f(a): ...", "def f(a, *, b=1): ...\nclass C: ..."},
		{"keeps_between", "class A(Exception): ...\nclass C(A): ...", "class A(Exception): ...\nclass B(A): ...\nclass C(B): ..."},
		{"keeps_private", "def _f(): ...", ""},
	}
	write(t, "python/muster/__init__.py", "")
	verify(t, changes, func(name, text string) { write(t, "python/muster/"+name+".py", text) }, func() record { return pythonRecord("python") })
}

// It needs buf on PATH.
func TestProto(t *testing.T) {
	t.Chdir(t.TempDir())
	verify(t, []change{
		{"breaks_number", "message M { int32 a = 1; }", "message M { int32 a = 2; }"},
		{"breaks_swap", "message M { int32 a = 1; int32 b = 2; }", "message M { int32 a = 2; int32 b = 1; }"},
		{"breaks_method", "message M {} service S { rpc A(M) returns (M); }", "message M {} service S {}"},
		{"keeps_additions", "message M {} // A comment.", "message M { int32 a = 1; } message N {}"},
	}, func(name, text string) {
		write(t, "proto/"+name+".proto", "syntax = \"proto3\";\npackage "+name+";\n"+text)
	}, func() record { return protoRecord("buf") })
}

func TestOnlyForceRecordsABreak(t *testing.T) {
	path, present := filepath.Join(t.TempDir(), "names.txt"), "a\n"
	records := []record{{path, func() ([]byte, error) { return []byte(present), nil }, goneLines}}
	expect := func(err error, want string) {
		t.Helper()
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Fatalf("with %q: got %v, want %q", present, err, want)
		}
	}
	expect(check(records), "is gone")
	expect(rewrite(records, false), "is gone")
	expect(rewrite(records, true), "")
	expect(check(records), "")

	present = "a\nb\n"
	expect(check(records), "out of date")
	expect(rewrite(records, false), "")
	expect(check(records), "")

	present = "a\nc\n"
	expect(rewrite(records, false), "RECORD_BREAKS=1")
	expect(check(records), "gone or changed: b")
	expect(rewrite(records, true), "")
	expect(check(records), "")
}
