package core

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb/datapb"
)

// calls are the questions that the two ends of a path ask each other.
type calls struct {
	// A tag is taken until its reply comes, even if its caller has given up.
	free    chan uint8
	waiting [callWindow]atomic.Pointer[chan *datapb.LinkReply]
	serving atomic.Int32
}

func (l *link) call(ctx context.Context, call *datapb.LinkCall) (*datapb.LinkReply, error) {
	body, err := proto.Marshal(call)
	if err != nil {
		return nil, err
	}
	if len(body) > maxBody {
		return nil, fmt.Errorf("a call of %d bytes exceeds the limit of %d", len(body), maxBody)
	}
	replies := make(chan *datapb.LinkReply, 1)
	for free := l.calls.free; ctx.Err() == nil; free = nil {
		select {
		case tag := <-free:
			l.calls.waiting[tag].Store(&replies)
			l.post(frameCall, tag, body)
		case reply := <-replies:
			return reply, nil
		case <-ctx.Done():
		case <-l.life.Done():
			return nil, l.Err()
		}
	}
	return nil, ctx.Err()
}

// Call implements [Peer].
func (l *link) Call(ctx context.Context, request []byte) ([]byte, error) {
	reply, err := l.call(ctx, &datapb.LinkCall{Request: request})
	if err == nil && reply.Failure != "" {
		err = errors.New(reply.Failure)
	}
	return reply.GetAnswer(), err
}

func (l *link) takeReply(tag uint8, body []byte) error {
	reply := new(datapb.LinkReply)
	if err := proto.Unmarshal(body, reply); err != nil {
		return violation("a malformed reply: %w", err)
	}
	replies := l.calls.waiting[tag%callWindow].Swap(nil)
	if replies == nil {
		return violation("a reply to no call")
	}
	*replies <- reply
	l.calls.free <- tag % callWindow
	return nil
}

func (l *link) takeCall(tag uint8, body []byte) error {
	call := new(datapb.LinkCall)
	switch err := proto.Unmarshal(body, call); {
	case err != nil:
		return violation("a malformed call: %w", err)
	case l.path == nil || len(call.Regions) > regionsPerCall:
		return violation("a call about %d regions over %s", len(call.Regions), l.Backend())
	case len(call.Regions) > 0:
		l.reply(tag, l.lend(call))
		return nil
	case l.calls.serving.Add(1) > callWindow:
		return violation("more than %d calls in flight", callWindow)
	}
	l.users.Go(func() {
		answer, err := l.path.Answer(l.life, call.Request)
		l.calls.serving.Add(-1)
		l.reply(tag, &datapb.LinkReply{Answer: answer, Failure: textOf(err)})
	})
	return nil
}

func (l *link) reply(tag uint8, reply *datapb.LinkReply) {
	body, _ := proto.Marshal(reply) // It fails only for text that is not UTF-8.
	l.post(frameReply, tag, body)
}

// textOf returns an error as it travels to a peer, or "" for none.
func textOf(err error) string {
	if err == nil {
		return ""
	}
	return fmt.Sprintf("%.4096s", strings.ToValidUTF8(err.Error(), "?"))
}
