package node

import (
	"cmp"
	"os"
	"slices"
	"time"

	"github.com/muster/muster/internal/diagnose/diagnosis"
	"github.com/muster/muster/internal/machine/exam"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
)

// diagnosis returns a service whose examiners get the limits, environment, addresses and ports that workers do.
func (n *node) diagnosis() pb.DiagnosisServer {
	if n.Examiner == "" {
		return diagnosis.New(n.dialer, nil)
	}
	listen, advertise := mux.Host(n.Listen), mux.Host(n.self.Address)
	setting := exam.Setting{
		Node: n.Name, DataDir: n.DataDir, FirstPort: n.WorkerPorts.First, LastPort: n.WorkerPorts.Last,
		Hosts:   exam.Hosts{Listen: listen, Advertise: advertise},
		Data:    exam.Hosts{Listen: cmp.Or(n.DataHost, listen), Advertise: cmp.Or(n.DataHost, advertise)},
		Timeout: max(n.Timing.Link/2, 5*time.Second),
	}
	return diagnosis.New(n.dialer, func() (*exam.Process, error) {
		return exam.Start(n.Examiner, slices.Concat(n.socketVariables, passedOn(os.Environ())), setting)
	})
}
