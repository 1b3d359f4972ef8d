package weights

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/weights/internal/safetensors"
)

const (
	// diskReaders is how many shards are read at once, diskRead bytes at a time.
	diskReaders = 8
	diskRead    = 16 << 20
)

// A Checkpoint describes a safetensors checkpoint on disk.
type Checkpoint struct {
	Files []string
	// Tensors are in order of name, and have no Data.
	Tensors []Tensor
	// Bytes is the size of all the tensors.
	Bytes int64
	// Metadata joins the __metadata__ of the files.
	Metadata map[string]string
}

// Inspect checks a checkpoint by its headers and file sizes, without loading it.
// The path is a safetensors file, an index of shards, or a Hugging Face model
// folder. An error matches [ErrCheckpoint], and names the file, tensor and cause.
func Inspect(path string) (Checkpoint, error) {
	c, _, err := scan(path)
	return c, err
}

func scan(path string) (Checkpoint, []safetensors.File, error) {
	files, err := safetensors.Scan(path)
	if err != nil {
		return Checkpoint{}, nil, fmt.Errorf("%w: %w", ErrCheckpoint, err)
	}
	c := Checkpoint{Metadata: map[string]string{}}
	for _, file := range files {
		c.Files = append(c.Files, file.Path)
		maps.Copy(c.Metadata, file.Metadata)
		for _, e := range file.Entries {
			c.Tensors = append(c.Tensors, Tensor{Name: e.Name, DType: e.DType, Shape: e.Shape})
			c.Bytes += e.Size
		}
	}
	if len(c.Tensors) == 0 {
		return Checkpoint{}, nil, fmt.Errorf("%w: %s: it holds no tensors", ErrCheckpoint, path)
	}
	slices.SortFunc(c.Tensors, byName)
	return c, files, nil
}

// loadCheckpoint reads rather than maps the files: a mapped file that someone
// overwrites would change a published version, or crash the process.
func loadCheckpoint(ctx context.Context, path string) (*arena, error) {
	c, files, err := scan(path)
	if err != nil {
		return nil, err
	}
	memory, err := newArena(c.Tensors)
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", path, err)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(diskReaders)
	for _, file := range files {
		group.Go(func() error { return loadFile(ctx, file, memory.tensors) })
	}
	if err := group.Wait(); err != nil {
		memory.free()
		return nil, err
	}
	return memory, nil
}

func loadFile(ctx context.Context, file safetensors.File, into []Tensor) error {
	f, err := os.Open(file.Path)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrCheckpoint, err)
	}
	defer f.Close()
	for _, e := range file.Entries {
		i, _ := slices.BinarySearchFunc(into, Tensor{Name: e.Name}, byName)
		offset := e.Offset
		for part := range slices.Chunk(into[i].Data, diskRead) {
			if err := ctx.Err(); err != nil {
				return fmt.Errorf("load %s: %w", file.Path, err)
			}
			if _, err := f.ReadAt(part, offset); err != nil {
				if errors.Is(err, io.EOF) {
					err = errors.New("truncated while it was being read")
				}
				return fmt.Errorf("%w: %s: tensor %q: %w", ErrCheckpoint, file.Path, e.Name, err)
			}
			offset += int64(len(part))
		}
	}
	return nil
}

// WriteCheckpoint writes tensors as one safetensors file, which appears whole or
// not at all. Metadata may be nil.
func WriteCheckpoint(path string, tensors []Tensor, metadata map[string]string) error {
	if err := writeCheckpoint(path, tensors, metadata); err != nil {
		return fmt.Errorf("write checkpoint %s: %w", path, err)
	}
	return nil
}

func writeCheckpoint(path string, tensors []Tensor, metadata map[string]string) error {
	tensors, err := checkTensors(tensors)
	if err != nil {
		return err
	}
	// The format allows no padding, so only this order keeps every tensor aligned.
	slices.SortStableFunc(tensors, func(a, b Tensor) int { return cmp.Compare(b.DType.Bits(), a.DType.Bits()) })
	entries := make([]safetensors.Entry, len(tensors))
	for i, t := range tensors {
		entries[i] = safetensors.Entry{Name: t.Name, DType: t.DType, Shape: t.Shape, Size: int64(len(t.Data))}
	}
	header, err := safetensors.EncodeHeader(entries, metadata)
	if err != nil {
		return err
	}
	f, err := os.Create(path + "." + rand.Text() + ".partial")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	w := bufio.NewWriter(f) // It keeps its first error for Flush.
	_, _ = w.Write(header)
	for _, t := range tensors {
		_, _ = w.Write(t.Data)
	}
	if err := errors.Join(w.Flush(), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
