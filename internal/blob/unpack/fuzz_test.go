package unpack

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Even a broken guard must write only within a test's folder. So the top of that is far up, and an archive has only so many "..", and links.
const maxUps, maxLinks = 6, 2

// deepFolder returns a test's folder, and one far below it to unpack into.
func deepFolder(t *testing.T) (base, dir string) {
	base = t.TempDir()
	return base, filepath.Join(base, strings.Repeat("d/", 4*maxUps))
}

// wantConfined unpacks an archive, and checks that it has made nothing outside dir, and within it only plain files, folders and links.
func wantConfined(t *testing.T, archive io.Reader, base, dir string) {
	_ = Folder(archive, dir)
	if _, err := os.Stat(dir); err != nil {
		t.Fatal(err)
	}
	_ = filepath.Walk(base, func(path string, info fs.FileInfo, err error) error {
		if !strings.HasPrefix(dir+"/", path+"/") && !strings.HasPrefix(path, dir+"/") {
			t.Errorf("%s was written", path)
		} else if err == nil && info.Mode().IsRegular() && info.Mode()&^0o755 != 0 || err == nil && info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return nil
	})
}

// FuzzFolder takes a line for each member: "NAME", "NAME/" or "NAME>TARGET". Absolute names start within the test's folder.
func FuzzFolder(f *testing.F) {
	for _, members := range []string{"a/\na/b\nc>a/b", "a/../../stray", "/stray", "up>..\nup/stray", "a/b>..\na/b/up>..\na/b/up/x/", "n>/stray\nn", "n>n\nn/x", "n>../stray/\nn/"} {
		f.Add(members)
	}
	f.Fuzz(func(t *testing.T, members string) {
		if strings.Count(members, "..") > maxUps || strings.Count(members, ">") > maxLinks {
			return
		}
		base, dir := deepFolder(t)
		rooted := func(name string) string {
			if filepath.IsAbs(name) {
				return filepath.Dir(dir) + name
			}
			return name
		}
		var packed bytes.Buffer
		w := tar.NewWriter(&packed)
		for member := range strings.SplitSeq(members, "\n") {
			header := file(rooted(member))
			if name, target, isLink := strings.Cut(member, ">"); isLink {
				header = link(rooted(name), rooted(target))
			} else if strings.HasSuffix(member, "/") {
				header.Typeflag, header.Size = tar.TypeDir, 0
			}
			if w.WriteHeader(&header) == nil {
				_, _ = io.WriteString(w, "new") // Refused for all but files.
			}
		}
		w.Close()
		wantConfined(t, &packed, base, dir)
	})
}

// FuzzArchive changes an archive's own bytes, and mends its checksums. So it reaches every kind of member, mode, size and extended header.
func FuzzArchive(f *testing.F) {
	setuid, long := file("run"), file(strings.Repeat("deep/", 60)+"é")
	setuid.Mode = 0o6777
	for _, headers := range [][]tar.Header{
		{setuid, link("up", ".."), file("up/stray")}, {long}, {{Name: "pipe", Typeflag: tar.TypeFifo}},
		{{Name: "a/", Typeflag: tar.TypeDir, Format: tar.FormatGNU}, {Name: "a/hard", Typeflag: tar.TypeLink, Linkname: "../x"}},
	} {
		f.Add(bytes.TrimRight(archive(f, headers...).Bytes(), "\x00"))
	}
	f.Fuzz(func(t *testing.T, packed []byte) {
		packed = slices.Concat(packed, make([]byte, 1024))
		for block := range slices.Chunk(packed, 512) {
			if len(block) == 512 && bytes.HasPrefix(block[257:], []byte("ustar")) {
				sum := 0
				copy(block[148:156], "        ")
				for _, b := range block {
					sum += int(b)
				}
				copy(block[148:], fmt.Sprintf("%06o\x00", sum))
			}
		}
		if isTame(packed) {
			base, dir := deepFolder(t)
			wantConfined(t, bytes.NewReader(packed), base, dir)
		}
	})
}

// isTame reports whether an archive could harm nothing beyond a test's folder, and would not fill the disk.
func isTame(packed []byte) bool {
	ups, links := 0, 0
	for r := tar.NewReader(bytes.NewReader(packed)); ups <= maxUps && links <= maxLinks; {
		h, err := r.Next()
		if err != nil {
			return true
		} else if filepath.IsAbs(h.Name) || filepath.IsAbs(h.Linkname) || h.Size > 1<<20 && h.Size <= maxSize {
			return false
		}
		ups, links = ups+strings.Count(h.Name+h.Linkname, ".."), links+min(1, len(h.Linkname))
	}
	return false
}
