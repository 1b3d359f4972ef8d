package collective

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// deafEndpoint opens no socket, whatever addresses its rank is told. Each link that it dials answers once, and each service is called at once.
type deafEndpoint struct {
	transport.Endpoint
	guest transport.Link
}

func (deafEndpoint) Backends() []string                                  { return []string{"tcp"} }
func (deafEndpoint) Address() transport.Address                          { return transport.Address{HostPort: "nowhere"} }
func (deafEndpoint) Alloc(size int64) (*transport.Buffer, error)         { return transport.Alloc(size) }
func (deafEndpoint) Register(transport.Memory) (transport.Region, error) { return 1, nil }
func (deafEndpoint) Deregister(transport.Region)                         {}
func (deafEndpoint) Close() error                                        { return nil }

func (e deafEndpoint) Dial(_ context.Context, _ transport.Address, service string) (transport.Link, error) {
	if service == peerService {
		return recite(nil), nil
	}
	return e.guest, nil
}

func (e deafEndpoint) Serve(service string, handle func(transport.Link)) (func(), error) {
	if service != peerService {
		go handle(e.guest)
	}
	return func() {}, nil
}

// A recital is a link whose peer says one notice each second of a bubble's clock, and then nothing.
type recital struct {
	transport.Link
	notices chan []byte
}

func recite(notices ...[]byte) recital {
	r := recital{notices: make(chan []byte, len(notices))}
	for _, notice := range notices {
		r.notices <- notice
	}
	return r
}

func (recital) Backend() string                                                { return "tcp" }
func (recital) Send(context.Context, []byte, transport.After) error            { return nil }
func (recital) Read(context.Context, []transport.Piece, transport.After) error { return nil }
func (recital) Done() <-chan struct{}                                          { return nil }
func (recital) Err() error                                                     { return nil }
func (recital) Close() error                                                   { return nil }

func (r recital) Receive(ctx context.Context) ([]byte, error) {
	time.Sleep(time.Second)
	select {
	case notice := <-r.notices:
		return notice, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// wire returns three notices, of which the last may be empty.
func wire(messages ...proto.Message) (notices [3][]byte) {
	for i, message := range messages {
		notices[i], _ = proto.Marshal(message) // Its texts are valid.
	}
	return notices
}

func bytesTensor(size int) transport.Tensor {
	return transport.Tensor{Memory: transport.Memory{Host: bytes.Repeat([]byte{1}, size)}, DType: transport.U8}
}

// Whatever the other rank of two says, a call ends, and blames a rank if it fails.
func FuzzNotices(f *testing.F) {
	const small, large = 8, maxSmall + 8
	calls := []struct {
		*datapb.GroupCall
		make func(context.Context, *group) error
	}{
		{terms(barrier, nil, "", nil), func(ctx context.Context, g *group) error { return g.Barrier(ctx) }},
		{terms("broadcast", new(int32(1)), "", []transport.Tensor{bytesTensor(small)}), func(ctx context.Context, g *group) error {
			return g.Broadcast(ctx, 1, bytesTensor(small))
		}},
		{terms("all-gather", nil, "", []transport.Tensor{bytesTensor(small)}), func(ctx context.Context, g *group) error {
			return g.AllGather(ctx, transport.Partition{Whole: bytesTensor(2 * small), Part: bytesTensor(small)})
		}},
		{terms("all-reduce", nil, transport.Sum, []transport.Tensor{bytesTensor(small)}), func(ctx context.Context, g *group) error {
			return g.AllReduce(ctx, transport.Sum, bytesTensor(small))
		}},
		{terms("all-reduce", nil, transport.Sum, []transport.Tensor{bytesTensor(large)}), func(ctx context.Context, g *group) error {
			return g.AllReduce(ctx, transport.Sum, bytesTensor(large))
		}},
		{terms("", nil, "", []transport.Tensor{bytesTensor(small)}), func(ctx context.Context, g *group) error { return g.Receive(ctx, 1-g.rank, bytesTensor(small)) }},
		{terms("", nil, "", []transport.Tensor{bytesTensor(large)}), func(ctx context.Context, g *group) error { return g.Send(ctx, 1-g.rank, bytesTensor(large)) }},
	}
	offers, takens := chunkTopics(0)
	for i, c := range calls {
		votes := []*datapb.GroupVote{{Call: c.GroupCall, FirstRank: 1, Ranks: 1}}
		for _, notices := range [][3][]byte{
			wire(&datapb.GroupNotice{Votes: votes, Data: make([]byte, small)}),
			wire(&datapb.GroupNotice{Votes: votes}, &datapb.GroupNotice{Topic: uint32(offers), Region: 1}, &datapb.GroupNotice{Topic: uint32(takens)}),
			wire(&datapb.GroupNotice{Topic: uint32(topicSend), Votes: votes, Data: make([]byte, small)}),
			wire(&datapb.GroupNotice{Topic: uint32(topicSend), Votes: votes}),
			wire(&datapb.GroupNotice{Topic: uint32(topicSend)}),
			wire(&datapb.GroupNotice{Topic: uint32(topicAccept)}, &datapb.GroupNotice{Probe: &datapb.GroupProbe{Origin: -1, Serial: 1, Sends: 2}}),
			wire(&datapb.GroupNotice{Votes: []*datapb.GroupVote{{Call: &datapb.GroupCall{Tensors: 1}}}}),
			wire(&datapb.GroupNotice{Leave: &datapb.GroupLeave{Rank: -1}, Last: true}),
			wire(&datapb.GroupNotice{Failure: &datapb.GroupFailure{Rank: 1, Text: "aborted", Kinds: []string{"aborted"}}, Last: true}),
		} {
			f.Add(uint8(2*i), notices[0], notices[1], notices[2])
			f.Add(uint8(2*i+1), notices[0], notices[1], notices[2])
		}
	}
	f.Fuzz(func(t *testing.T, choice uint8, first, second, third []byte) {
		synctest.Test(t, func(t *testing.T) {
			g, err := newGroup(deafEndpoint{}, Roster{Rank: int(choice % 2), Size: 2, Timeout: 5 * time.Second})
			if err != nil {
				t.Fatal(err)
			}
			defer g.Close()
			g.learn([]*datapb.GroupMember{{Name: "zero"}, {Name: "one"}})
			link := recite(first, second, third)
			go g.listen(g.attach(1-g.rank, link), link)

			err = calls[int(choice/2)%len(calls)].make(t.Context(), g)
			if blamed, _ := errors.AsType[*transport.RankError](err); err != nil && (blamed == nil || blamed.Rank < 0) {
				t.Errorf("the error %q blames no rank", err)
			}
		})
	})
}

// Whatever rank 0 hears from a guest, or the other rank from rank 0, forming ends, and gives a group only with both addresses.
func FuzzForming(f *testing.F) {
	members := []*datapb.GroupMember{{Size: 2, HostPort: "zero"}, {Rank: 1, Size: 2, HostPort: "one"}}
	linked, failed := &datapb.GroupForming{Backend: "tcp"}, &datapb.GroupForming{Failure: &datapb.GroupFailure{Rank: 1, Text: "no"}}
	for _, notices := range [][3][]byte{
		wire(members[1], linked), wire(members[1], failed), wire(members[0]), wire(linked),
		wire(&datapb.GroupForming{Missing: "rank 1"}, &datapb.GroupForming{Members: members}, linked),
		wire(&datapb.GroupForming{Members: slices.Concat(members, members)}, linked),
	} {
		f.Add(false, notices[0], notices[1], notices[2])
		f.Add(true, notices[0], notices[1], notices[2])
	}
	f.Fuzz(func(t *testing.T, leads bool, first, second, third []byte) {
		synctest.Test(t, func(t *testing.T) {
			defer time.Sleep(time.Minute) // The guest's last notice may be under way.
			roster := Roster{Rank: 1, Size: 2, Timeout: 10 * time.Second}
			roster.Leader = func(context.Context) (transport.Address, error) { return transport.Address{}, nil }
			if leads {
				roster.Rank = 0
			}
			formed, err := Form(t.Context(), deafEndpoint{guest: recite(first, second, third)}, roster)
			if err != nil {
				return
			}
			defer formed.Close()
			if g := formed.(*group); len(g.addresses) != 2 || !leads && g.neighbour(0).link == nil {
				t.Errorf("the group stands with the addresses %v, or without its link", g.addresses)
			}
		})
	})
}
