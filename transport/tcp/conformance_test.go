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
			conformance.Run(t, conformance.Subject{Open: func(config transport.Config) (transport.Endpoint, error) {
				config.Encrypt = encrypt
				return tcp.Open(config)
			}})
		})
	}
}
