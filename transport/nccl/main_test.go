package nccl_test

import (
	"errors"
	"net/netip"
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/muster/muster/internal/testkit"
	"github.com/muster/muster/internal/testkit/nccltest"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/store"
)

func TestMain(m *testing.M) {
	os.Setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32") // See cudatest.Hold.
	nccltest.Setenv()
	goleak.VerifyTestMain(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var refused = testkit.WantError

// blamed is refused for an error that names a rank.
func blamed(t *testing.T, err error, rank int, kind error, texts ...string) {
	t.Helper()
	refused(t, err, kind, texts...)
	if e, ok := errors.AsType[*transport.RankError](err); !ok || e.Rank != rank {
		t.Errorf("the error %q is not one of rank %d", err, rank)
	}
}

func joinHost(t *testing.T, config collective.Config) transport.Group {
	t.Helper()
	host, err := collective.Join(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { host.Close() })
	return host
}

// listen returns the address of a new store.
func listen(t *testing.T) string {
	t.Helper()
	server, err := store.Listen("127.0.0.1:0", store.Config{Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}})
	must(t, err)
	t.Cleanup(func() { server.Close() })
	return server.Addr().String()
}

func dial(t *testing.T, address string) *store.Client {
	t.Helper()
	client, err := store.Dial(t.Context(), address)
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}
