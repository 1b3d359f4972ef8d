package rdmabackend

import (
	"errors"
	"fmt"
	"os"

	"github.com/muster/muster/internal/machine/exam"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/route"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

func init() { exam.SurveyRDMA = examine }

var familyNames = map[route.Family]string{
	route.InfiniBand: "InfiniBand", route.IPv4: "RoCE v2, IPv4", route.IPv6: "RoCE v2, IPv6",
	route.LinkLocal4: "RoCE v2, link-local", route.LinkLocal6: "RoCE v2, link-local", route.RoCEv1: "RoCE v1",
}

// examine describes the ports that the environment allows, by the rules of an endpoint.
func examine() exam.RDMA {
	facts := exam.RDMA{Memlock: -1}
	if limit, limited := memlockLimit(); limited {
		facts.Memlock = int64(limit)
	}
	if b, err := newBackend(Options{}, true, nil); err != nil {
		facts.Unused, facts.Mistake = err.Error(), !errors.Is(err, errors.ErrUnsupported)
	} else {
		b.Close()
	}
	// The errors of both are told above.
	devices, _ := verbs.List()
	s, _ := resolve(Options{}, os.Getenv)
	for _, device := range devices {
		if _, named := s.named[device.Name]; device.InfiniBand && (named || len(s.named) == 0) {
			facts.Ports = append(facts.Ports, s.examinePorts(device.Name)...)
		}
	}
	return facts
}

func (s *settings) examinePorts(name string) (ports []exam.Port) {
	n, err := openNIC(name)
	if err != nil {
		return []exam.Port{{Name: name, Trouble: err.Error()}}
	}
	defer n.close()
	for number := 1; number <= n.Ports; number++ {
		if !s.wants(name, number) {
			continue
		}
		place := route.Place{Device: name, Number: number}
		port := exam.Port{Name: place.String()}
		if state, err := n.Port(number); err != nil {
			port.Trouble = fmt.Sprintf("port %s: %v", place, err)
		} else if offer, err := route.Offer(place, state, route.Rules{GIDIndex: s.GIDIndex, Local: localAddresses()}); err != nil {
			port.Trouble = err.Error()
		} else {
			best := offer.Addresses[0]
			port.Ethernet, port.MTU, port.GID, port.Kind, port.Routable = state.Ethernet, offer.MTU, best.Index, familyNames[best.Family], best.Family.Routable()
		}
		ports = append(ports, port)
	}
	return ports
}
