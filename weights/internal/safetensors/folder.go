package safetensors

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	extension      = ".safetensors"
	indexExtension = extension + ".index.json"
	usualFile      = "model" + extension
	usualIndex     = "model" + indexExtension
)

var shardName = regexp.MustCompile(`^(.*)-(\d{1,6})-of-(\d{1,6})\.safetensors$`)

// Scan checks the checkpoint at path, which is a file, an index or a folder, and
// returns its files. No two of their tensors share a name.
func Scan(path string) ([]File, error) {
	if path == "" {
		return nil, errors.New("no path was given")
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, pathError(path, err)
	case info.IsDir():
		return scanFolder(path)
	case strings.HasSuffix(path, indexExtension):
		return scanIndex(path)
	}
	file, err := readFile(path)
	return []File{file}, err
}

// scanFolder prefers the names that transformers writes, then any index, then any file.
func scanFolder(folder string) ([]File, error) {
	listing, err := os.ReadDir(folder)
	if err != nil {
		return nil, pathError(folder, err)
	}
	var files, indexes, others []string
	for _, entry := range listing {
		switch name := entry.Name(); {
		case entry.IsDir() || strings.HasPrefix(name, "."):
		case strings.HasSuffix(name, extension):
			files = append(files, name)
		case strings.HasSuffix(name, indexExtension):
			indexes = append(indexes, name)
		case slices.Contains([]string{".bin", ".pt", ".pth", ".gguf"}, filepath.Ext(name)):
			others = append(others, name)
		}
	}
	hasUsualFile := slices.Contains(files, usualFile)
	switch {
	case slices.Contains(indexes, usualIndex):
		shards, err := scanIndex(filepath.Join(folder, usualIndex))
		listed := slices.ContainsFunc(shards, func(f File) bool { return f.Path == filepath.Join(folder, usualFile) })
		if hasUsualFile && !listed {
			return nil, ambiguous(folder, []string{usualFile, usualIndex})
		}
		return shards, err
	case hasUsualFile:
		return readShards(folder, []string{usualFile})
	case len(indexes) == 1:
		return scanIndex(filepath.Join(folder, indexes[0]))
	case len(indexes) > 1:
		return nil, ambiguous(folder, indexes)
	case len(files) > 0:
		if err := checkOneCheckpoint(folder, files); err != nil {
			return nil, err
		}
		return readShards(folder, files)
	case len(others) > 0:
		return nil, fmt.Errorf("%s: no %s file in this folder; convert %s to safetensors", folder, extension, others[0])
	case slices.ContainsFunc(listing, func(e os.DirEntry) bool { return e.Name() == "snapshots" }):
		return nil, fmt.Errorf("%s: no %s file in this folder; name one of the folders in its snapshots/", folder, extension)
	}
	return nil, fmt.Errorf("%s: no %s file in this folder", folder, extension)
}

// checkOneCheckpoint accepts a lone file, or a whole set of numbered shards.
func checkOneCheckpoint(folder string, files []string) error {
	first := shardName.FindStringSubmatch(files[0])
	if first == nil && len(files) == 1 {
		return nil
	}
	present := map[int]bool{}
	for _, name := range files {
		parts := shardName.FindStringSubmatch(name)
		if first == nil || parts == nil || parts[1] != first[1] || parts[3] != first[3] {
			return ambiguous(folder, files)
		}
		number, _ := strconv.Atoi(parts[2])
		present[number] = true
	}
	count, _ := strconv.Atoi(first[3])
	start := 1
	if present[0] {
		start = 0
	}
	for number := start; number < start+count; number++ {
		if !present[number] {
			return fmt.Errorf("%s: missing shard %s-%0*d-of-%s%s; download it",
				folder, first[1], len(first[2]), number, first[3], extension)
		}
	}
	return nil
}

func ambiguous(folder string, candidates []string) error {
	const most = 6
	if len(candidates) > most {
		candidates = append(candidates[:most:most], "...")
	}
	return fmt.Errorf("%s: ambiguous folder: it holds more than one checkpoint (%s); name the file or index to load",
		folder, strings.Join(candidates, ", "))
}

func readShards(folder string, names []string) ([]File, error) {
	var files []File
	owners := map[string]string{}
	for _, name := range names {
		file, err := readFile(filepath.Join(folder, name))
		if err != nil {
			return nil, err
		}
		for _, e := range file.Entries {
			if owner, taken := owners[e.Name]; taken {
				return nil, fmt.Errorf("%s: tensor %q: duplicate name: it is also in %s", file.Path, e.Name, owner)
			}
			owners[e.Name] = name
		}
		files = append(files, file)
	}
	return files, nil
}
