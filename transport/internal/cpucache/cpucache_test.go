package cpucache

import (
	"bytes"
	"crypto/rand"
	"testing"
)

func TestBypassIsCopyAtEveryAlignment(t *testing.T) {
	from := make([]byte, 5000)
	rand.Read(from)
	for offset := range 64 {
		for _, size := range []int{0, 1, 2047, 2048, 2049, 2048 + 63, 4096} {
			got, want := make([]byte, 4200), make([]byte, 4200)
			Bypass(got[offset:][:size], from[offset*7:])
			if copy(want[offset:][:size], from[offset*7:]); !bytes.Equal(got, want) {
				t.Fatalf("%d bytes at offset %d differ", size, offset)
			}
		}
	}
}
