package tcp_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/conformance"
	"github.com/muster/muster/transport/tcp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	for name, encrypt := range map[string]bool{"Clear": false, "Encrypted": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conformance.Run(t, func(o conformance.Options) (transport.Endpoint, error) {
				return tcp.Open(transport.Config{
					Listener: o.Listener, Advertise: o.Advertise, Name: o.Name, Key: o.Key, Timeout: o.Timeout, Encrypt: encrypt,
				})
			})
		})
	}
}
