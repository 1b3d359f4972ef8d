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
	"path/filepath"
	"slices"
	"syscall"

	"github.com/muster/muster/internal/datadir/durable"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights/internal/safetensors"
)

// diskRead is how many bytes of a file are read or written at a time.
const diskRead = 16 << 20

// A Checkpoint describes a safetensors checkpoint on disk.
type Checkpoint struct {
	Files []string
	// Tensors are in order of name, and have no Host.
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
func loadCheckpoint(ctx context.Context, endpoint transport.Endpoint, path string, o options) (*holding, error) {
	c, files, err := scan(path)
	if err != nil {
		return nil, err
	}
	gpu, err := o.gpu()
	if err != nil {
		return nil, err
	}
	memory, err := makeRoom(endpoint, gpu, c.Tensors)
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", path, err)
	}
	err = each(ctx, files, func(ctx context.Context, file safetensors.File) error { return loadFile(ctx, file, memory) })
	if err != nil {
		memory.close()
		return nil, err
	}
	return memory, nil
}

func loadFile(ctx context.Context, file safetensors.File, into *holding) error {
	f, err := os.Open(file.Path)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrCheckpoint, err)
	}
	defer f.Close()
	gpu := into.banks[0].gpu
	var bounce []byte
	if gpu != nil {
		bounce = make([]byte, diskRead)
	}
	for _, e := range file.Entries {
		i, _ := slices.BinarySearchFunc(into.tensors, Tensor{Name: e.Name}, byName)
		for at := int64(0); at < e.Size; at += diskRead {
			if err := ctx.Err(); err != nil {
				return fmt.Errorf("load %s: %w", file.Path, err)
			}
			to := into.tensors[i].Memory().Slice(at, min(diskRead, e.Size-at))
			buffer := to.Host
			if gpu != nil {
				buffer = bounce[:to.Size()]
			}
			if _, err := f.ReadAt(buffer, e.Offset+at); err != nil {
				if errors.Is(err, io.EOF) {
					err = errors.New("truncated while it was being read")
				}
				return fmt.Errorf("%w: %s: tensor %q: %w", ErrCheckpoint, file.Path, e.Name, err)
			}
			if gpu != nil {
				if err := gpu.Upload(*to.Device, buffer); err != nil {
					return fmt.Errorf("load tensor %q: %w", e.Name, err)
				}
			}
		}
	}
	return nil
}

// WriteCheckpoint writes tensors as one safetensors file, which appears whole or
// not at all, and is on the disk when it returns. Each is written as it is, whatever its Shards.
func WriteCheckpoint(ctx context.Context, path string, tensors []Tensor, opts ...Option) error {
	if err := writeCheckpoint(ctx, path, tensors, optionsOf(opts)); err != nil {
		return fmt.Errorf("write checkpoint %s: %w", path, err)
	}
	return nil
}

func writeCheckpoint(ctx context.Context, path string, tensors []Tensor, o options) error {
	tensors, err := checkTensors(tensors, true)
	if err != nil {
		return err
	} else if len(tensors) == 0 {
		return errNoTensors
	}
	// The format allows no padding, so only this order keeps every tensor aligned.
	slices.SortStableFunc(tensors, func(a, b Tensor) int { return cmp.Compare(b.DType.Bits(), a.DType.Bits()) })
	entries := make([]safetensors.Entry, len(tensors))
	for i, t := range tensors {
		entries[i] = safetensors.Entry{Name: t.Name, DType: t.DType, Shape: t.Shape, Size: t.Memory().Size()}
	}
	header, err := safetensors.EncodeHeader(entries, o.metadata)
	if err == nil {
		err = await(ctx, o.after)
	}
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
	for i := 0; i < len(tensors) && err == nil; i++ {
		err = tensors[i].writeTo(ctx, w)
	}
	if err = cmp.Or(err, w.Flush()); err == nil {
		err = f.Sync()
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	} else if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	// Unlike a ledger, a checkpoint may go where a folder cannot be synced: to some network file systems, or one that may only be written to.
	if err := durable.Sync(filepath.Dir(path)); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, os.ErrPermission) {
		return err
	}
	return nil
}
