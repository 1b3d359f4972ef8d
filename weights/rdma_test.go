//go:build verbs

package weights_test

import (
	"testing"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/rdma"
)

// overRDMA has no other back end to fall back on.
func overRDMA() medium {
	m := overTCP
	m.open = func(name string) transport.Endpoint {
		config := configFor(name)
		config.Silence = time.Minute // An emulator is slow.
		return must(rdma.Open(config, rdma.Options{}))
	}
	return m
}

func TestTrainerLayoutsFeedAnyTPSizeOverRDMA(t *testing.T) { feedAnyTPSize(t, overRDMA()) }

func TestTheOthersGoOnWhenARelayDiesOverRDMA(t *testing.T) { outliveARelay(t, overRDMA()) }
