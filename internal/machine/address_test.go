package machine

import (
	"strings"
	"testing"
)

func TestOwnAddr(t *testing.T) {
	if got, err := OwnAddr(t.Context(), []string{"127.0.0.1", "127.0.0.1"}); err != nil || got.String() != "127.0.0.1" {
		t.Errorf("got %v, %v", got, err)
	}
	for want, hosts := range map[string][]string{"203.0.113.77]; list it": {"127.0.0.1", "203.0.113.77"}, "the group's hosts have []": nil} {
		if _, err := OwnAddr(t.Context(), hosts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("among %v: got %v, want %q", hosts, err, want)
		}
	}
}
