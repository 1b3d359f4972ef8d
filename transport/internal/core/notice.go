package core

import (
	"context"
	"fmt"

	"github.com/muster/muster/transport"
)

// creditEvery is how many notices one credit frame stands for.
const creditEvery = noticeWindow / 4

func (l *link) Send(ctx context.Context, notice []byte, after transport.After) error {
	if err := l.ready(ctx, "send", after); err != nil {
		return err
	}
	if len(notice) > transport.MaxNotice {
		return l.blame(fmt.Errorf("send: %w: a notice of %d bytes exceeds the limit of %d; register the data and let the peer read it",
			transport.ErrOutOfRange, len(notice), transport.MaxNotice))
	}
	select {
	case l.unreceived <- struct{}{}:
	case <-l.life.Done():
		return l.Err()
	case <-ctx.Done():
		return l.blame(fmt.Errorf("send: it has yet to receive earlier notices: %w", ctx.Err()))
	}
	l.mu.Lock()
	l.outbox = appendNotice(l.outbox, notice)
	l.unlockAndFlush()
	return nil
}

func (l *link) Receive(ctx context.Context) ([]byte, error) {
	select {
	case notice := <-l.notices:
		l.credit()
		return notice, nil
	case <-ctx.Done():
		return nil, l.blame(fmt.Errorf("wait for a notice: %w", ctx.Err()))
	case <-l.stopped:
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
	l.outbox = appendHeader(l.outbox, frameCredit, l.received)
	l.received = 0
	l.unlockAndFlush()
}
