package rdmabackend

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/muster/muster/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var wantError = testkit.WantError
