package safetensors

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// A claim is an index's word that a shard holds a tensor.
type claim struct{ tensor, shard string }

// scanIndex returns the shards that an index names, with all their tensors, listed or not.
func scanIndex(path string) ([]File, error) {
	f, size, err := open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	claims, err := decodeIndex(f, size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	folder := filepath.Dir(path)
	var names []string
	for _, c := range claims {
		if slices.Contains(names, c.shard) {
			continue
		}
		// Lstat leaves a broken link to readShards, which names its target.
		if _, err := os.Lstat(filepath.Join(folder, c.shard)); errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s: tensor %q: missing shard %q; download it", path, c.tensor, c.shard)
		}
		names = append(names, c.shard)
	}
	slices.Sort(names)
	files, err := readShards(folder, names)
	if err != nil {
		return nil, err
	}
	found := map[claim]bool{}
	for i, file := range files {
		for _, e := range file.Entries {
			found[claim{e.Name, names[i]}] = true
		}
	}
	for _, c := range claims {
		if !found[c] {
			return nil, fmt.Errorf("%s: tensor %q: the index puts it in shard %q, which lacks it", path, c.tensor, c.shard)
		}
	}
	return files, nil
}

func decodeIndex(r io.Reader, size int64) ([]claim, error) {
	if size > maxHeader {
		return nil, fmt.Errorf("the index has %d bytes, over the limit of 100 MB", size)
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(r, text); err != nil {
		return nil, err
	}
	if err := otherFormat(text); err != nil {
		return nil, err
	}
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if err := checkJSON(text); err != nil {
		return nil, fmt.Errorf("the index is %w", err)
	}
	var claims []claim
	addClaim := func(tensor string, value json.RawMessage) error {
		var shard string
		if json.Unmarshal(value, &shard) != nil || shard == "" {
			return fmt.Errorf("tensor %q: its shard must be a file name", tensor)
		}
		// Only the name is judged: the Hugging Face cache links each file to a blob outside the folder.
		if !filepath.IsLocal(shard) {
			return fmt.Errorf("tensor %q: shard %q is outside the folder", tensor, shard)
		}
		claims = append(claims, claim{tensor, filepath.Clean(shard)})
		return nil
	}
	err := eachMember(text, "field", func(field string, value json.RawMessage) error {
		if field != "weight_map" {
			return nil
		}
		return eachMember(value, "tensor", addClaim)
	})
	if err == nil && len(claims) == 0 {
		err = errors.New("the index has no weight_map, or an empty one")
	}
	return claims, err
}
