//go:build verbs

package rdmabackend

import (
	"sync/atomic"
	"testing"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/conformance"
)

// conform runs the suite on endpoints that take the two devices in turn.
func conform(t *testing.T, nics [2]string, memory conformance.Memory, open func(transport.Config, Options) (transport.Endpoint, error)) {
	var opened atomic.Int64
	conformance.Run(t, conformance.Subject{
		Open: func(config transport.Config) (transport.Endpoint, error) {
			return open(config, Options{NICs: []string{nics[opened.Add(1)%2]}})
		},
		Memory: memory,
		Slow:   root.NIC(nics[0]).Software(),
	})
}

func TestConformance(t *testing.T) {
	conform(t, twoNICs(t), conformance.Plain, func(config transport.Config, options Options) (transport.Endpoint, error) {
		options.QueuePairs = defaultQueuePairs // On Soft-RoCE too.
		return Open(config, options)
	})
}
