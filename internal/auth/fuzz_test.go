package auth

import (
	"errors"
	"strings"
	"testing"
)

// A token is the same however its file was saved, and one that is refused is not quoted.
func FuzzToken(f *testing.F) {
	for _, text := range []string{strings.Repeat("5e", 32), "\ufeff" + strings.Repeat("x", MinSecret) + "\r\n", "too-short-a-secret", "", "\xff\x00"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		token, err := checkToken(text, "f")
		if err != nil {
			_, plain := checkToken("", "f")
			if !errors.Is(err, ErrWrongToken) || len(err.Error()) > len(plain.Error())+1 {
				t.Fatalf("got %v", err)
			}
			return
		}
		if again, err := checkToken("\ufeff"+token+"\r\n", "f"); again != token {
			t.Fatalf("%q reads back as %q, %v", token, again, err)
		}
		if _, err := NewKeys([]byte(token)); err != nil {
			t.Fatal(err)
		}
	})
}
