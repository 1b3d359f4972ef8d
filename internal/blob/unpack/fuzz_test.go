package unpack

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzFolder takes a line for each member: "NAME", "NAME/" or "NAME>TARGET". Changing an archive's
// own bytes would nearly always spoil a checksum, and try only the standard library.
func FuzzFolder(f *testing.F) {
	for _, members := range []string{"a/\na/b\nc>a/b", "a/../../stray", "/stray", "up>..\nup/stray", "a/b>..\na/b/up>..\na/b/up/x/", "n>/stray\nn", "n>n\nn/x", "n>../stray/\nn/"} {
		f.Add(members)
	}
	f.Fuzz(func(t *testing.T, members string) {
		// Even a broken guard must write only within the test's folder. So absolute names start within it, and its top is far up.
		const depth = 6
		if strings.Count(members, "..") > depth || strings.Count(members, ">") > 2 {
			return
		}
		base := t.TempDir()
		dir := filepath.Join(base, strings.Repeat("d/", 4*depth))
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
		_ = Folder(&packed, dir)
		if _, err := os.Stat(dir); err != nil {
			t.Fatal(err)
		}
		_ = filepath.WalkDir(base, func(path string, _ fs.DirEntry, _ error) error {
			if path == dir {
				return fs.SkipDir
			} else if !strings.HasPrefix(dir, path+"/") {
				t.Errorf("%s was written", path)
			}
			return nil
		})
	})
}
