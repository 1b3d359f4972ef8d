package weights_test

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

const (
	single = "model.safetensors"
	index  = "model.safetensors.index.json"
	shard1 = "model-00001-of-00002.safetensors"
	shard2 = "model-00002-of-00002.safetensors"
	lfs    = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 352824413\n"
)

// folder maps file names to contents. A content of "-> target" makes a link.
type folder map[string]string

func (f folder) write(t *testing.T) string {
	root := t.TempDir()
	for name, content := range f {
		path := filepath.Join(root, name)
		check(os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			check(os.Symlink(target, path))
		} else {
			check(os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return root
}

func prefix(size int) string { return string(binary.LittleEndian.AppendUint64(nil, uint64(size))) }

func file(data string, members ...string) string {
	header := "{" + strings.Join(members, ",") + "}"
	return prefix(len(header)) + header + data
}

func entry(name, dtype, shape string, start, end int) string {
	return fmt.Sprintf(`%q:{"dtype":%q,"shape":%s,"data_offsets":[%d,%d]}`, name, dtype, shape, start, end)
}

// holding is a file of one tensor, whose one byte is its name.
func holding(name string) string { return file(name, entry(name, "U8", "[1]", 0, 1)) }

func indexOf(a, b string) string {
	return fmt.Sprintf(`{"metadata":{},"weight_map":{"a":%q,"b":%q}}`, a, b)
}

func load(t *testing.T, path string) *weights.Receiver {
	endpoint := openFor(t, "loader")
	receiver := weights.NewReceiver(endpoint)
	must(receiver.Load(t.Context(), must(weights.PublishCheckpoint(t.Context(), endpoint, 1, path)).Offer()))
	return receiver
}

func TestGoodCheckpoints(t *testing.T) {
	both := file("ba", entry("a", "U8", "[]", 1, 2), entry("b", "U8", "[1,1]", 0, 1))
	for name, test := range map[string]struct {
		files folder
		path  string
	}{
		"file":                 {folder{"any.name": both}, "any.name"},
		"folder with extras":   {files: folder{single: both, "model.fp16.safetensors": "", "pytorch_model.bin": "", "onnx/model.safetensors": ""}},
		"one other name":       {files: folder{"adapter_model.safetensors": both, "._adapter_model.safetensors": ""}},
		"shards":               {files: folder{index: indexOf(shard2, shard1), shard1: holding("b"), shard2: holding("a"), "consolidated.safetensors": ""}},
		"shards without index": {files: folder{shard1: holding("a"), shard2: holding("b")}},
		"index by name":        {folder{"x.safetensors.index.json": "\uFEFF" + indexOf("s", "./s"), "s": both}, "x.safetensors.index.json"},
		"index of one file":    {files: folder{index: indexOf(single, single), single: both}},
		"hub cache": {folder{
			"blobs/0": indexOf(shard1, shard2), "blobs/1": holding("a"), "blobs/2": holding("b"),
			"snapshots/r/" + index: "-> ../../blobs/0", "snapshots/r/" + shard1: "-> ../../blobs/1", "snapshots/r/" + shard2: "-> ../../blobs/2",
		}, "snapshots/r"},
		"empty tensors and null metadata": {files: folder{single: file("ab", `"__metadata__":null`,
			entry("a", "U8", "[2]", 0, 2), entry("before", "F32", "[0]", 0, 0), entry("after", "F4", "[3,0]", 2, 2))}},
		// Its length, 0x280, starts with the two bytes that open a pickle.
		"length like a pickle": {files: folder{single: file("ab", fmt.Sprintf("%-638s", entry("a", "U8", "[2]", 0, 2)))}},
	} {
		t.Run(name, func(t *testing.T) {
			got := must(load(t, filepath.Join(test.files.write(t), test.path)).Digest(t.Context()))
			if want := fmt.Sprintf("%x", sha256.Sum256([]byte("ab"))); got != want {
				t.Errorf("digest %s; want %s", got, want)
			}
		})
	}
}

// badFiles maps what the message must say to the file.
var badFiles = map[string]string{
	"the file is empty":                         "",
	"truncated: 3 bytes":                        "abc",
	"truncated: the header needs":               holding("a")[:20],
	`tensor "a": truncated`:                     file("x", entry("a", "U8", "[2]", 0, 2)),
	`tensor "b": overlaps tensor "a"`:           file("xyz", entry("a", "U8", "[2]", 0, 2), entry("b", "U8", "[2]", 1, 3)),
	`tensor "b": a gap of 1 bytes`:              file("xyz", entry("a", "U8", "[1]", 0, 1), entry("b", "U8", "[1]", 2, 3)),
	"2 bytes at the end belong to no tensor":    holding("a") + "xx",
	`tensor "a": shape [2] of F32 takes 8`:      file("wxyz", entry("a", "F32", "[2]", 0, 4)),
	`tensor "a": the size of shape`:             file("", entry("a", "U8", "[4294967296,4294967296]", 0, 0)),
	"18446744073709551616, which overflows":     file("", entry("a", "U8", "[18446744073709551616]", 0, 0)),
	`tensor "a": shape has the negative number`: file("x", entry("a", "U8", "[-1,-1]", 0, 1)),
	`"null", which is not a whole number`:       file("", entry("a", "U8", "[null]", 0, 0)),
	"not a whole number of bytes":               file("x", entry("a", "F6_E2M3", "[1]", 0, 1)),
	`tensor "a": unknown dtype "F12"`:           file("x", entry("a", "F12", "[1]", 0, 1)),
	"a start and an end that is not before it":  file("x", entry("a", "U8", "[1]", 1, 0)),
	`tensor "a": it needs dtype, shape`:         file("", `"a":{"dtype":"U8"}`),
	`tensor "a": want a JSON object`:            file("", `"a":7`),
	`tensor "a": duplicate name`:                file("xy", entry("a", "U8", "[1]", 0, 1), entry("a", "U8", "[1]", 1, 2)),
	"__metadata__ must map strings":             file("", `"__metadata__":{"step":1}`),
	"not valid JSON at byte":                    file("", `"a":`),
	"not valid UTF-8":                           file("", "\"\xff\":{}"),
	"over the limit of 100 MB":                  prefix(100_000_001) + "{}",
	"a Git LFS pointer":                         lfs,
	"a zip archive such as torch.save":          "PK\x03\x04\x00\x00\x08\x08\x00\x00",
	"a Python pickle":                           "\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.",
	"a GGUF model":                              "GGUF\x03\x00\x00\x00\x23\x01\x00\x00",
	"does not start with a length":              "some text that is no model",
	"it holds no tensors":                       file(""),
}

func wantBadCheckpoint(t *testing.T, path, want string) {
	t.Helper()
	_, err := weights.Inspect(path)
	if !errors.Is(err, weights.ErrCheckpoint) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v; want %q and the path", err, want)
	}
}

func TestBadFiles(t *testing.T) {
	for want, content := range badFiles {
		wantBadCheckpoint(t, filepath.Join(folder{single: content}.write(t), single), want)
	}
	if _, err := weights.Inspect(filepath.Join(t.TempDir(), "absent")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v for a missing path", err)
	}
}

func TestBadFolders(t *testing.T) {
	a, b := holding("a"), holding("b")
	twice := file("ab", entry("a", "U8", "[1]", 0, 1), entry("b", "U8", "[1]", 1, 2))
	for want, files := range map[string]folder{
		"no .safetensors file in this folder":      {"config.json": "{}"},
		"convert pytorch_model.bin":                {"pytorch_model.bin": ""},
		"folders in its snapshots/":                {"snapshots/r/" + single: a},
		"(a.safetensors, b.safetensors)":           {"a.safetensors": a, "b.safetensors": b},
		"(" + single + ", " + index + ")":          {single: a, index: indexOf(shard1, shard2), shard1: a, shard2: b},
		"(a.safetensors.index.json, b.safetensors": {"a.safetensors.index.json": "", "b.safetensors.index.json": ""},
		`tensor "b": missing shard "` + shard2:     {index: indexOf(shard1, shard2), shard1: a},
		"missing shard " + shard1:                  {shard2: b},
		shard2 + ": a link to gone":                {index: indexOf(shard1, shard2), shard1: a, shard2: "-> gone"},
		shard2 + ": a Git LFS pointer":             {index: indexOf(shard1, shard2), shard1: a, shard2: lfs},
		index + ": a Git LFS pointer":              {index: lfs},
		`"a": duplicate name: it is also in`:       {index: indexOf(shard1, shard2), shard1: a, shard2: twice},
		`tensor "b": the index puts it in shard`:   {index: indexOf(shard1, shard1), shard1: a},
		`tensor "b": shard "../b" is outside`:      {index: indexOf(shard1, "../b"), shard1: a},
		`tensor "b": shard "/b" is outside`:        {index: indexOf(shard1, "/b"), shard1: a},
		"sub: not a regular file":                  {index: indexOf("sub", "sub"), "sub/a": a},
		"the index is not valid JSON in line 3":    {index: "{\n\"weight_map\": {},\n}\n"},
		index + ": the file is empty":              {index: ""},
		"the index has no weight_map":              {index: `{}`},
	} {
		wantBadCheckpoint(t, files.write(t), want)
	}
}

func TestHugeHeaderIsRefusedBeforeItIsAllocated(t *testing.T) {
	path := filepath.Join(folder{single: prefix(150e6) + "{"}.write(t), single)
	check(os.Truncate(path, 200e6))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	wantBadCheckpoint(t, path, "over the limit of 100 MB")
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 1<<20 {
		t.Errorf("allocated %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}

func TestEveryDTypeRoundTrips(t *testing.T) {
	// Each name starts with the bytes in eight elements, so the list is in order of name.
	var tensors []weights.Tensor
	for _, group := range []struct {
		size   int
		dtypes string
	}{
		{4, "F4"}, {6, "F6_E2M3 F6_E3M2"}, {8, "BOOL F8_E4M3 F8_E4M3FNUZ F8_E5M2 F8_E5M2FNUZ F8_E8M0 I8 U8"},
		{16, "BF16 F16 I16 U16"}, {32, "F32 I32 U32"}, {64, "C64 F64 I64 U64"},
	} {
		for dtype := range strings.FieldsSeq(group.dtypes) {
			tensors = append(tensors, weights.Tensor{
				Name: fmt.Sprintf("%02d %s", group.size, dtype), DType: transport.DType(dtype),
				Shape: []int64{2, 4}, Host: []byte(strings.Repeat(dtype, 64)[:group.size]),
			})
		}
	}
	tensors = append(tensors,
		weights.Tensor{Name: "empty", DType: transport.F32, Shape: []int64{0, 3}, Host: []byte{}},
		weights.Tensor{Name: "scalar", DType: transport.I16, Host: []byte{1, 2}})
	path := filepath.Join(t.TempDir(), single)
	check(weights.WriteCheckpoint(t.Context(), path, tensors, weights.WithMetadata(map[string]string{"format": "pt"})))

	if got := load(t, path).Tensors(); !reflect.DeepEqual(got, tensors) {
		t.Errorf("got %v\nwant %v", got, tensors)
	}
	if got := must(weights.Inspect(path)).Metadata; got["format"] != "pt" {
		t.Errorf("metadata %v", got)
	}
}

func TestWriteRefusesBadTensors(t *testing.T) {
	good := weights.Tensor{Name: "a", DType: transport.U8, Host: []byte{1}}
	for want, tensors := range map[string][]weights.Tensor{
		"no tensors":                    nil,
		`"a": duplicate name`:           {good, good},
		"takes 4 bytes, but Host has 0": {{Name: "a", DType: transport.F32}},
		"reserves that name":            {{Name: "__metadata__", DType: transport.U8, Host: []byte{1}}},
	} {
		root := t.TempDir()
		err := weights.WriteCheckpoint(t.Context(), filepath.Join(root, single), tensors)
		if err == nil || !strings.Contains(err.Error(), want) || len(must(os.ReadDir(root))) > 0 {
			t.Errorf("got %v; want %q and no file", err, want)
		}
	}
}

func FuzzInspect(f *testing.F) {
	f.Add([]byte(holding("a")))
	for _, content := range badFiles {
		f.Add([]byte(content))
	}
	path := filepath.Join(f.TempDir(), single)
	f.Fuzz(func(t *testing.T, content []byte) {
		check(os.WriteFile(path, content, 0o644))
		checkpoint, err := weights.Inspect(path)
		if err == nil && 8+int64(binary.LittleEndian.Uint64(content))+checkpoint.Bytes != int64(len(content)) {
			t.Errorf("accepted %d bytes of tensors in a file of %d", checkpoint.Bytes, len(content))
		}
	})
}
