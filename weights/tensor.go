package weights

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/muster/muster/transport"
)

// A Tensor is a named, dense array in host memory.
type Tensor struct {
	Name  string
	DType transport.DType
	// Shape is empty for a scalar.
	Shape []int64
	// Data holds the elements in row-major order, little-endian.
	Data []byte
}

// Digest returns the SHA-256, in hex, of the tensors' bytes joined in bytewise order of name.
func Digest(tensors []Tensor) string {
	hash := sha256.New()
	for _, t := range slices.SortedFunc(slices.Values(tensors), byName) {
		hash.Write(t.Data)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

func byName(a, b Tensor) int { return strings.Compare(a.Name, b.Name) }

// checkTensors returns a caller's tensors in order of name, if they are sound.
func checkTensors(tensors []Tensor) ([]Tensor, error) {
	if len(tensors) == 0 {
		return nil, errors.New("there are no tensors")
	}
	sorted := slices.SortedFunc(slices.Values(tensors), byName)
	for i, t := range sorted {
		size, err := t.DType.Size(t.Shape...)
		switch {
		case err != nil:
			return nil, fmt.Errorf("tensor %q: %w", t.Name, err)
		case size != int64(len(t.Data)):
			return nil, fmt.Errorf("tensor %q: shape %v of %s takes %d bytes, but Data has %d", t.Name, t.Shape, t.DType, size, len(t.Data))
		case !utf8.ValidString(t.Name):
			return nil, fmt.Errorf("tensor %q: its name is not valid UTF-8", t.Name)
		case i > 0 && t.Name == sorted[i-1].Name:
			return nil, fmt.Errorf("tensor %q: duplicate name", t.Name)
		}
	}
	return sorted, nil
}

// sameTensors compares names, dtypes and shapes. Both lists are in order of name.
func sameTensors(held, offered []Tensor) error {
	for i := range max(len(held), len(offered)) {
		switch {
		case i == len(offered) || i < len(held) && held[i].Name < offered[i].Name:
			return fmt.Errorf("%w: tensor %q is held here, but not offered", ErrMismatch, held[i].Name)
		case i == len(held) || held[i].Name > offered[i].Name:
			return fmt.Errorf("%w: tensor %q is offered, but not held here", ErrMismatch, offered[i].Name)
		case held[i].DType != offered[i].DType || !slices.Equal(held[i].Shape, offered[i].Shape):
			return fmt.Errorf("%w: tensor %q is %s %v here, but %s %v in the offer",
				ErrMismatch, held[i].Name, held[i].DType, held[i].Shape, offered[i].DType, offered[i].Shape)
		}
	}
	return nil
}
