package testkit

import (
	"errors"
	"strings"
	"testing"
)

// WantError ends the test unless there is an error that says all the texts, and that matches kind if that is not nil.
func WantError(t testing.TB, err, kind error, texts ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got the error %v; want one that matches %v and says %q", err, kind, texts)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("the error does not say %q: %v", text, err)
		}
	}
}
