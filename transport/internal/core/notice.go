package core

import (
	"context"
	"fmt"

	"github.com/muster/muster/transport"
)

// creditEvery is how many notices one credit frame stands for.
const creditEvery = noticeWindow / 4

func (l *link) Send(ctx context.Context, notice []byte, after transport.After) error {
	return l.explain("send", l.send(ctx, notice, after))
}

func (l *link) send(ctx context.Context, notice []byte, after transport.After) error {
	if len(notice) > transport.MaxNotice {
		return fmt.Errorf("%w: a notice of %d bytes exceeds the limit of %d; register the data and let the peer read it",
			transport.ErrOutOfRange, len(notice), transport.MaxNotice)
	}
	if err := l.await(ctx, after); err != nil {
		return err
	}
	select {
	case l.unreceived <- struct{}{}:
		if l.post(frameNotice, 0, notice); l.counters.notices {
			l.counters.sent.Moved(int64(len(notice)))
		}
		return nil
	case <-l.life.Done():
		return l.Err()
	case <-ctx.Done():
		return fmt.Errorf("it has yet to receive earlier notices: %w", ctx.Err())
	}
}

func (l *link) Receive(ctx context.Context) ([]byte, error) {
	select {
	case notice := <-l.notices:
		l.credit()
		return notice, nil
	case <-ctx.Done():
		return nil, l.explain("wait for a notice", ctx.Err())
	case <-l.drained:
	}
	select {
	case notice := <-l.notices:
		return notice, nil
	default:
		return nil, l.Err()
	}
}

func (l *link) credit() {
	l.mu.Lock()
	if l.received++; l.received < creditEvery {
		l.mu.Unlock()
		return
	}
	l.outbox = appendHeader(l.outbox, header{kind: frameCredit, number: l.received})
	l.received = 0
	l.unlockAndFlush()
}
