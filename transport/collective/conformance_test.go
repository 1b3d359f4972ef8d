package collective_test

import (
	"context"
	"testing"

	"go.uber.org/goleak"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/internal/grouptest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func subject(backend string, sizes ...int) grouptest.Subject {
	return grouptest.Subject{
		Join: func(ctx context.Context, config collective.Config, _ int) (transport.Group, error) {
			config.Options.Backends = []string{backend}
			return collective.Join(ctx, config)
		},
		Backend: backend, Sizes: sizes, Lengths: []int64{collective.MaxSmall}, ChecksAgreement: true, ChecksMessages: true,
	}
}

func TestConformanceOverTCP(t *testing.T) {
	t.Parallel()
	s := subject("tcp", 4, 2)                          // Ranks 1 and 3 are no neighbours.
	s.ChecksAgreement, s.ChecksMessages = false, false // They are the same over every back end.
	grouptest.Run(t, s)
}
