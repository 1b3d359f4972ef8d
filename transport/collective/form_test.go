package collective_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/store"
)

// listening returns so many endpoints, and the Leader of their group.
func listening(t *testing.T, size int) (endpoints []transport.Endpoint, leader func(context.Context) (transport.Address, error)) {
	for range size {
		endpoint, err := auto.Open(transport.Config{Listen: "127.0.0.1:0", Key: key, Silence: time.Minute}, auto.Options{})
		check(t, err)
		endpoints = append(endpoints, endpoint)
	}
	address := endpoints[0].Address()
	return endpoints, func(context.Context) (transport.Address, error) { return address, nil }
}

// slowToLink is a double of an endpoint that waits before it dials a neighbour.
type slowToLink struct {
	transport.Endpoint
	wait func()
}

func (e slowToLink) Dial(ctx context.Context, peer transport.Address, service string) (transport.Link, error) {
	if service == collective.PeerService {
		e.wait()
	}
	return e.Endpoint.Dial(ctx, peer, service)
}

func TestARankThatLinksLateBlamesTheOneThatGaveUpFirst(t *testing.T) {
	t.Parallel()
	endpoints, leader := listening(t, 4)
	impatient, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	secondHasLeft := make(chan struct{})
	endpoints[3] = slowToLink{endpoints[3], func() {
		giveUp()
		<-secondHasLeft
	}}
	errs := each(4, func(rank int) error {
		ctx := t.Context()
		switch rank {
		case 1:
			ctx = impatient
		case 2:
			defer close(secondHasLeft)
		}
		_, err := collective.Form(ctx, endpoints[rank], collective.Roster{Rank: rank, Size: 4, Leader: leader})
		return err
	})
	for _, rank := range []int{0, 2, 3} {
		if blamed, ok := errors.AsType[*transport.RankError](errs[rank]); !ok || blamed.Rank != 1 {
			t.Errorf("got the error %v; want one that blames rank 1", errs[rank])
		}
	}
}

// A Get gives an empty value if the key is deleted just as its wait ends.
func TestARankWaitsOnIfRankZeroHasJustTakenItsAddressDown(t *testing.T) {
	t.Parallel()
	config := configs(hostStore(t), 2)[1]
	client, err := store.Dial(t.Context(), config.Master)
	check(t, err)
	defer client.Close()
	check(t, client.Set(t.Context(), "muster/group/", nil))
	config.Timeout = 300 * time.Millisecond
	_, err = collective.Join(t.Context(), config)
	wantError(t, err, context.DeadlineExceeded, "as rank 1 of 2")
}

// introducing is a double of an endpoint that says when it has sent its first notice.
type introducing struct {
	transport.Endpoint
	sent func()
}

func (e introducing) Dial(ctx context.Context, peer transport.Address, service string) (transport.Link, error) {
	link, err := e.Endpoint.Dial(ctx, peer, service)
	return introducingLink{link, e.sent}, err
}

type introducingLink struct {
	transport.Link
	sent func()
}

func (l introducingLink) Send(ctx context.Context, notice []byte, after transport.After) error {
	defer l.sent()
	return l.Link.Send(ctx, notice, after)
}

func TestARankMayComeAgainBeforeRankZeroHasSeenItGo(t *testing.T) {
	t.Parallel()
	endpoints, leader := listening(t, 4)
	form := func(ctx context.Context, endpoint transport.Endpoint, rank int) error {
		g, err := collective.Form(ctx, endpoint, collective.Roster{Rank: rank, Size: 3, Leader: leader, Timeout: 20 * time.Second})
		if err == nil {
			t.Cleanup(func() { g.Close() })
		}
		return err
	}
	came, come := context.WithCancel(t.Context())
	impatient, giveUp := context.WithCancel(t.Context())
	check(t, errors.Join(each(3, func(rank int) error {
		switch rank {
		case 1:
			<-came.Done()
			return form(t.Context(), introducing{endpoints[1], func() { time.AfterFunc(10*time.Millisecond, giveUp) }}, 1)
		case 2: // It is rank 1 at first.
			wantError(t, form(impatient, introducing{endpoints[3], come}, 1), context.Canceled, "as rank 1")
		}
		return form(t.Context(), endpoints[rank], rank)
	})...))
}
