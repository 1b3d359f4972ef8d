package rdmabackend

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/transport/internal/rdmabackend/internal/route"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// answering is this end of a rail that the peer dialled. The NIC serves it alone.
type answering struct {
	generation uint64
	qp         *verbs.QP // Nil once it is fenced.
}

func (p *path) Answer(_ context.Context, request []byte) ([]byte, error) {
	q, err := decode[question](request)
	switch {
	case err != nil:
		return nil, err
	case q.Port != nil:
		if err := p.owns(*q.Port); err != nil {
			return nil, err
		}
		port, err := p.offer(*q.Port, localAddresses())
		return encode(port), err
	case q.Dial != nil:
		return encode(p.accept(*q.Dial)), nil
	case q.Fence != nil:
		return encode(struct{}{}), p.replace(*q.Fence, nil)
	}
	return nil, errors.New("an rdma question that this release does not know")
}

func (b *backend) owns(place route.Place) error {
	if !slices.Contains(b.ports, place) {
		return fmt.Errorf("this endpoint does not use port %s", place)
	}
	return nil
}

func (p *path) accept(d dial) acceptance {
	a, err := p.tryAccept(d)
	if err != nil {
		return acceptance{Refusal: fmt.Sprintf("%.400s", err)}
	}
	return a
}

func (p *path) tryAccept(d dial) (acceptance, error) {
	back := d.Route.Reverse()
	if err := p.owns(back.From.Place); err != nil {
		return acceptance{}, err
	}
	n := p.nics[back.From.NIC]
	qp, err := n.NewQP(n.silent, back.From.Number, 1, verbs.RemoteRead|verbs.RemoteWrite)
	if err != nil {
		return acceptance{}, explainMemlock(err)
	}
	if err := p.connect(qp, back, d.QP, d.PSN); err != nil {
		qp.Close()
		return acceptance{}, err
	}
	a := acceptance{QP: qp.Number(), Probe: n.scratchAddress(), ProbeKey: n.scratchMR.RemoteKey}
	return a, p.replace(d.identity, qp)
}

// replace takes over qp, which may be nil, and destroys its rail's queue pairs up to
// that generation. Questions are answered side by side, so a later one may have come first.
func (p *path) replace(id identity, qp *verbs.QP) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if id.Rail < 0 || id.Rail >= rounds*maxDials {
		err = fmt.Errorf("there is no rail %d", id.Rail)
	} else if old := p.answering[id.Rail]; old.generation <= id.Generation {
		p.answering[id.Rail], qp = answering{id.Generation, qp}, old.qp
	}
	if qp != nil {
		qp.Close()
	}
	return err
}

// keepOnly destroys this end of all of the peer's other rails.
func (p *path) keepOnly(rails []int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for rail, a := range p.answering {
		if slices.Contains(rails, rail) {
			continue
		}
		if delete(p.answering, rail); a.qp != nil {
			a.qp.Close()
		}
	}
}
