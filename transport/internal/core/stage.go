package core

import "fmt"

// stage gathers a batch that the peer asked for into a slot, and writes that to
// the peer's if it named one. Batches are staged side by side, so the copy of one
// overlaps the sending of another.
func (l *link) stage(b *batch) {
	f, err := l.fillSlot(b)
	switch {
	case err != nil:
		b.verdict = appendFrame(b.verdict, frameFailure, b.tag, []byte(textOf(err)))
	case f != nil:
		b.verdict = appendRefusal(b.verdict, b.tag, f)
	case b.into != 0:
		b.verdict = appendHeader(b.verdict, header{kind: frameIntact, tag: b.tag})
	}
	if len(b.verdict) > 0 {
		l.endpoint.returnSlot(b)
	}
	l.owed <- b
}

func (l *link) fillSlot(b *batch) (f *fault, err error) {
	if b.slot, err = l.endpoint.takeSlot(); err != nil {
		return nil, err
	}
	if f, err = l.endpoint.regions.shuttle(b, gather); err != nil {
		return nil, fmt.Errorf("copy to a staging slot: %w", err)
	}
	if f != nil || b.into == 0 {
		return f, nil
	}
	return nil, l.writeSlot(b)
}
