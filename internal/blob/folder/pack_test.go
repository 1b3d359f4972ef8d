package folder

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/blob/unpack"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func build(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(content), 0o644))
	}
	return dir
}

func pack(t *testing.T, dir string, excludes ...string) *bytes.Buffer {
	t.Helper()
	var b bytes.Buffer
	must(t, Pack(t.Context(), dir, excludes, &b))
	return &b
}

// shipped returns the files in an archive, other than those named .gitignore.
func shipped(t *testing.T, b io.Reader) (names []string) {
	t.Helper()
	for r := tar.NewReader(b); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return names
		}
		must(t, err)
		if h.Typeflag == tar.TypeReg && filepath.Base(h.Name) != ".gitignore" {
			names = append(names, h.Name)
		}
	}
}

func TestFolderSurvivesTheTrip(t *testing.T) {
	long := strings.Repeat("深い/", 40) + "file"
	dir := build(t, map[string]string{"run.sh": "#!/bin/sh\n", "src/a.py": "pass\n", long: "deep"})
	must(t, os.Chmod(dir+"/run.sh", 0o700))
	must(t, os.Mkdir(dir+"/empty", 0o700))
	must(t, os.Symlink("../run.sh", dir+"/src/inside"))
	must(t, os.Symlink("/shared/python", dir+"/absolute"))
	must(t, os.Symlink("../../dataset", dir+"/src/outside"))
	alias := filepath.Join(t.TempDir(), "alias")
	must(t, os.Symlink(dir, alias))

	archive, out := pack(t, alias), filepath.Join(t.TempDir(), "new")
	list, err := survey(t.Context(), dir, nil)
	if must(t, err); list.size != int64(archive.Len()) {
		t.Errorf("%d bytes were foreseen, and %d written", list.size, archive.Len())
	}
	must(t, unpack.Folder(archive, out))

	for name, want := range map[string]string{"src/a.py": "pass\n", long: "deep", "src/inside": "#!/bin/sh\n"} {
		if got, err := os.ReadFile(filepath.Join(out, name)); string(got) != want {
			t.Errorf("%s holds %q, %v", name, got, err)
		}
	}
	for name, want := range map[string]fs.FileMode{"run.sh": 0o700, "src/a.py": 0o600, "empty": fs.ModeDir | 0o700} {
		if info, err := os.Stat(filepath.Join(out, name)); err != nil || info.Mode()&^0o077 != want {
			t.Errorf("%s is %v, %v", name, info, err)
		}
	}
	for name, want := range map[string]string{
		"src/inside": "../run.sh", "absolute": "/shared/python", "src/outside": filepath.Dir(list.root) + "/dataset",
	} {
		if got, err := os.Readlink(filepath.Join(out, name)); got != want {
			t.Errorf("%s links to %q, %v; want %q", name, got, err, want)
		}
	}
}

func TestArchiveDependsOnlyOnContent(t *testing.T) {
	files := map[string]string{"b": "1", "a/x": "2", "a.txt": "3"}
	one, other := build(t, files), build(t, files)
	must(t, os.Chtimes(other+"/b", time.Unix(1, 0), time.Unix(1, 0)))
	must(t, os.Chmod(other+"/a/x", 0o600))
	if !bytes.Equal(pack(t, one).Bytes(), pack(t, other).Bytes()) {
		t.Error("equal folders gave different archives")
	}
}

func TestWhatIsLeftOut(t *testing.T) {
	for _, c := range []struct{ name, top, nested, excludes, kept, left string }{
		{name: "git's own", kept: ".github/ci", left: ".git/HEAD sub/.git"},
		{name: "names at any depth", top: "# note\n\n*.log\nbuild/\n", kept: "#_note sub/build", left: "a.log sub/b.log build/x"},
		{name: "anchored", top: "/data\ndoc/*.md\n", kept: "sub/data doc/deep/a.md sub/doc/a.md", left: "data doc/a.md"},
		{name: "nested", top: "*.log\n", nested: "!keep.log\n/tmp\n", kept: "sub/keep.log sub/x/tmp tmp", left: "keep.log sub/tmp z/keep.log"},
		{name: "nothing returns from an ignored folder", top: "sub/\n!sub/a\n", nested: "!b\n", left: "sub/a sub/b"},
		{name: "a negated folder does not negate its files", top: "*.key\n!sub\n!/sub\n", kept: "sub/a", left: "sub/a.key"},
		{name: "allow list", top: "*\n!*/\n!*.py\n", kept: "a.py sub/b.py", left: "a.bin sub/b.bin"},
		{name: "folder contents", top: "data/**\n!data/keep\n", kept: "data/keep", left: "data/a data/x/keep"},
		{name: "double star", top: "**/a/b\nx/**/y\n", kept: "a/c/b", left: "a/b a/a/b x/y x/1/2/y"},
		{name: "classes and escapes", top: "[!a]z\n\\#x\n\\!y\n", kept: "az", left: "bz #x !y"},
		{name: "saved on Windows", top: "\uFEFFa\r\nb  \r\n", kept: "c", left: "a b"},
		{name: "excludes have the last word", top: "*.bin\n", nested: "!*.tmp\n", excludes: "!w.bin *.tmp ./data", kept: "sub/data w.bin", left: "x.bin sub/a.tmp data/a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			files := map[string]string{".gitignore": c.top, "sub/.gitignore": c.nested}
			for name := range strings.FieldsSeq(c.kept + " " + c.left) {
				files[name] = ""
			}
			got := shipped(t, pack(t, build(t, files), strings.Fields(c.excludes)...))
			if slices.Sort(got); !slices.Equal(got, slices.Sorted(strings.FieldsSeq(c.kept))) {
				t.Errorf("shipped %q, want %s", got, c.kept)
			}
		})
	}
}

func wantRefusal(t *testing.T, dir string, excludes []string, is error, parts ...string) {
	t.Helper()
	err := Pack(t.Context(), dir, excludes, writerFunc(func([]byte) (int, error) {
		return 0, errors.New("something was written")
	}))
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || is != nil && !errors.Is(err, is) {
			t.Errorf("error = %v, want %v with %q", err, is, part)
		}
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestTooLargeNamesTheLargestEntries(t *testing.T) {
	dir := build(t, map[string]string{"runs/1/a": "", "runs/b": "", "model.bin": "", "train.py": "pass"})
	for name, size := range map[string]int64{"runs/1/a": 1 << 30, "runs/b": 1 << 29, "model.bin": 700 << 20} {
		must(t, os.Truncate(filepath.Join(dir, name), size))
	}
	wantRefusal(t, dir, nil, ErrTooLarge, "2.2 GiB", "limit is 2 GiB", `"runs/" (1.5 GiB), "model.bin" (700.0 MiB)`, "excludes")
	if got := shipped(t, pack(t, dir, "runs", "*.bin")); !slices.Equal(got, []string{"train.py"}) {
		t.Errorf("with excludes, shipped %q", got)
	}
}

func TestLimitIsThatOfABlob(t *testing.T) {
	dir := build(t, map[string]string{"a": ""})
	fits := int64(blob.MaxSize - 3*blockSize)
	must(t, os.Truncate(dir+"/a", fits))
	_, err := survey(t.Context(), dir, nil)
	must(t, err)
	must(t, os.Truncate(dir+"/a", fits+1))
	wantRefusal(t, dir, nil, ErrTooLarge, `"a"`)
}

func TestBadInput(t *testing.T) {
	dir := build(t, map[string]string{"a": ""})
	must(t, syscall.Mkfifo(dir+"/queue", 0o600))
	wantRefusal(t, dir, nil, nil, `"queue" is a socket, pipe or device`, "excludes")
	pack(t, dir, "queue")
	wantRefusal(t, dir, []string{"[a"}, nil, `"[a" is not a pattern`)
	wantRefusal(t, dir+"/gone", nil, fs.ErrNotExist, dir+"/gone")
	wantRefusal(t, dir+"/a", nil, nil, "it is a file")
}

func TestChangesWhilePacking(t *testing.T) {
	dir := build(t, map[string]string{"a": "content"})
	ctx, cancel := context.WithCancel(t.Context())
	packWhile := func(change func()) error {
		return Pack(ctx, dir, nil, writerFunc(func(p []byte) (int, error) {
			change()
			return len(p), nil
		}))
	}
	must(t, packWhile(func() { must(t, os.Truncate(dir+"/a", 100)) }))
	if err := packWhile(func() { must(t, os.Truncate(dir+"/a", 1)) }); err == nil || !strings.Contains(err.Error(), "shrank") {
		t.Errorf("a file that shrinks: %v", err)
	}
	if err := packWhile(cancel); !errors.Is(err, context.Canceled) {
		t.Errorf("an ended context: %v", err)
	}
}
