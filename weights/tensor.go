package weights

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
)

// A Tensor is a named, dense array, with its elements in row-major order and little-endian.
type Tensor struct {
	Name  string
	DType transport.DType
	// Shape is empty for a scalar.
	Shape []int64
	// Host holds the elements in host memory, or else Device holds them on a GPU.
	Host   []byte
	Device *transport.DeviceMemory
	// Shards says which slices of the model's tensors this one holds. With none, it is all
	// of the model's tensor of its name. Elements in no shard, such as padding, are left alone.
	Shards []Shard
}

// Memory returns Host and Device, as package transport takes them.
func (t Tensor) Memory() transport.Memory { return transport.Memory{Host: t.Host, Device: t.Device} }

func (t Tensor) hasMemory() bool { return t.Host != nil || t.Device != nil }

// clone shares nothing with t but the elements.
func (t Tensor) clone() Tensor {
	t.Shape, t.Shards = slices.Clone(t.Shape), slices.Clone(t.Shards)
	for i, s := range t.Shards {
		t.Shards[i] = s.clone()
	}
	if t.Device != nil {
		t.Device = new(*t.Device)
	}
	return t
}

func (t Tensor) writeTo(ctx context.Context, w io.Writer) error {
	write := func(data []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		_, err := w.Write(data)
		return err
	}
	if t.Device == nil {
		for step := range slices.Chunk(t.Host, diskRead) {
			if err := write(step); err != nil {
				return err
			}
		}
		return nil
	}
	if t.Device.Size < 0 {
		return fmt.Errorf("its Device has %d bytes", t.Device.Size)
	}
	gpu, err := cuda.Open(t.Device.GPU)
	buffer := make([]byte, min(t.Device.Size, scratchSize))
	for at := int64(0); at < t.Device.Size && err == nil; at += scratchSize {
		buffer = buffer[:min(scratchSize, t.Device.Size-at)]
		if err = gpu.Download(buffer, *t.Memory().Slice(at, int64(len(buffer))).Device); err == nil {
			err = write(buffer)
		}
	}
	return err
}

// Digest returns the SHA-256, in hex, of the tensors' bytes joined in bytewise order of name.
func Digest(ctx context.Context, tensors []Tensor, opts ...Option) (string, error) {
	if err := await(ctx, optionsOf(opts).after); err != nil {
		return "", fmt.Errorf("digest tensors: %w", err)
	}
	hash := sha256.New()
	for _, t := range slices.SortedFunc(slices.Values(tensors), byName) {
		if err := t.writeTo(ctx, hash); err != nil {
			return "", fmt.Errorf("digest tensor %q: %w", t.Name, err)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

func byName(a, b Tensor) int { return strings.Compare(a.Name, b.Name) }

// checkTensors returns clones of a caller's tensors in order of name, if they are sound.
func checkTensors(tensors []Tensor, needMemory bool) ([]Tensor, error) {
	sorted := slices.SortedFunc(slices.Values(tensors), byName)
	for i, t := range sorted {
		if err := t.check(needMemory); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", t.Name, err)
		}
		if i > 0 && t.Name == sorted[i-1].Name {
			return nil, fmt.Errorf("tensor %q: duplicate name", t.Name)
		}
		sorted[i] = t.clone()
	}
	return sorted, nil
}

var errNoTensors = errors.New("there are no tensors")

// Validate says why the tensor does not describe its memory, if it does not. The calls that take tensors check that too.
func (t Tensor) Validate() error { return t.check(true) }

func (t Tensor) check(needMemory bool) error {
	for _, s := range t.Shards {
		if s.flaw != nil {
			return s.flaw
		}
	}
	size, err := t.DType.Size(t.Shape...)
	switch {
	case err != nil:
		return err
	case !utf8.ValidString(t.Name):
		return errors.New("its name is not valid UTF-8")
	case t.Host != nil && t.Device != nil:
		return errors.New("it has both Host and Device; set one")
	case t.Device != nil && size != t.Device.Size:
		return fmt.Errorf("shape %v of %s takes %d bytes, but Device has %d", t.Shape, t.DType, size, t.Device.Size)
	case t.Device == nil && needMemory && size != int64(len(t.Host)):
		return fmt.Errorf("shape %v of %s takes %d bytes, but Host has %d", t.Shape, t.DType, size, len(t.Host))
	}
	return nil
}
