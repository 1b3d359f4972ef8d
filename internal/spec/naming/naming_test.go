package naming_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/placement"
)

func TestCheck(t *testing.T) {
	for _, name := range []string{"a", "gpu-3.example.com", "訓練/7", strings.Repeat("x", 253)} {
		if err := naming.Check(name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{"", "a b", "a\u00a0b", "a\x1b[2J", "a\u202eb", "\xff", strings.Repeat("x", 254)} {
		if err := naming.Check(name); !errors.Is(err, placement.ErrInvalid) || !strings.Contains(err.Error(), "the name ") {
			t.Errorf("%q: %v", name, err)
		}
	}
}
