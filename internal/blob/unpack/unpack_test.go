package unpack

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/blob"
)

func file(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeReg, Size: 3} }

func link(name, target string) tar.Header {
	return tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
}

// archive gives each file the content "new".
func archive(t testing.TB, headers ...tar.Header) *bytes.Buffer {
	t.Helper()
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, h := range headers {
		if err := w.WriteHeader(&h); err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(w, "new") // Refused for all but files.
	}
	w.Close()
	return &b
}

func TestNothingIsWrittenOutside(t *testing.T) {
	base := t.TempDir()
	neighbour := filepath.Join(base, "neighbour")
	if err := os.WriteFile(neighbour, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(base, "dir")
	for name, headers := range map[string][]tar.Header{
		"dot dot":                {file("a/../../stray")},
		"absolute":               {file(base + "/stray")},
		"through a link":         {link("up", ".."), file("up/stray")},
		"through an absolute":    {link("up", base), file("up/stray")},
		"through two links":      {link("a/b", ".."), link("a/b/up", ".."), file("a/b/up/stray")},
		"folder through a link":  {link("up", ".."), {Name: "up/stray/", Typeflag: tar.TypeDir}},
		"link through a link":    {link("up", ".."), link("up/stray", "x")},
		"onto a link":            {link("n", neighbour), file("n")},
		"onto a dangling link":   {link("n", "../stray"), file("n")},
		"hard link":              {{Name: "n", Typeflag: tar.TypeLink, Linkname: neighbour}},
		"pipe":                   {{Name: "n", Typeflag: tar.TypeFifo}},
		"the same name repeated": {file("n"), file("n")},
	} {
		err := Folder(archive(t, headers...), dir)
		if last := headers[len(headers)-1].Name; err == nil || !strings.Contains(err.Error(), last) {
			t.Errorf("%s: error = %v, want one that names %s", name, err, last)
		}
		if err := os.RemoveAll(dir); err != nil {
			t.Fatal(err)
		}
		entries, _ := os.ReadDir(base)
		if content, _ := os.ReadFile(neighbour); len(entries) != 1 || string(content) != "old" {
			t.Fatalf("%s: outside are %v, and the neighbour holds %q", name, entries, content)
		}
	}
}

func TestOnlyTheExecutableBitIsKept(t *testing.T) {
	dir, header := t.TempDir(), file("a/b/tool")
	header.Mode = 0o6777
	if err := Folder(archive(t, header), dir); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(filepath.Join(dir, header.Name)); err != nil || info.Mode()&^0o055 != 0o700 {
		t.Errorf("the file is %v, %v", info, err)
	}
}

func TestTruncatedArchive(t *testing.T) {
	cut := io.LimitReader(archive(t, file("a")), 513)
	if err := Folder(cut, t.TempDir()); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("error = %v", err)
	}
}

func TestLimitIsThatOfABlob(t *testing.T) {
	huge := file("huge")
	huge.Size = blob.MaxSize - 2
	if err := Folder(archive(t, huge), t.TempDir()); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("within the limit: %v", err)
	}
	if err := Folder(archive(t, file("a"), huge), t.TempDir()); err == nil || !strings.Contains(err.Error(), "limit of 2 GiB") {
		t.Errorf("one byte past the limit: %v", err)
	}
}
