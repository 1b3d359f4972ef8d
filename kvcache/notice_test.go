package kvcache_test

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

// A script stands in for an endpoint with one link, on which a test plays the peer. It moves no bytes.
type script struct {
	transport.Endpoint
	transport.Link
	accept  func(transport.Link)
	notices chan []byte
	sent    chan []byte // The engine waits while it is full.
	life    context.Context
	end     context.CancelFunc
	onRead  func([]transport.Piece)
}

func (s *script) Serve(_ string, handle func(transport.Link)) (func(), error) {
	s.accept = handle
	return func() {}, nil
}
func (s *script) OnClose(func()) (func(), error)                      { return func() {}, nil }
func (s *script) Alloc(size int64) (*transport.Buffer, error)         { return transport.Alloc(size) }
func (s *script) Register(transport.Memory) (transport.Region, error) { return 1, nil }
func (s *script) Deregister(transport.Region)                         {}
func (s *script) Peer() transport.Address                             { return transport.Address{} }
func (s *script) Backend() string                                     { return "script" }
func (s *script) Err() error                                          { return s.life.Err() }
func (s *script) Close() error                                        { s.end(); return nil }

func (s *script) Read(_ context.Context, pieces []transport.Piece, _ transport.After) error {
	s.onRead(pieces)
	return nil
}

func (s *script) Send(ctx context.Context, notice []byte, _ transport.After) error {
	select {
	case s.sent <- notice:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *script) Receive(ctx context.Context) ([]byte, error) {
	select {
	case notice := <-s.notices:
		return notice, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// say reports whether the link still stood.
func (s *script) say(notice []byte) bool {
	select {
	case s.notices <- notice:
		return true
	case <-s.life.Done():
		return false
	}
}

func (s *script) hear() *datapb.CacheNotice {
	notice := &datapb.CacheNotice{}
	check(proto.Unmarshal(<-s.sent, notice))
	return notice
}

var scriptPeer = []kvcache.Peer{{ID: "peer"}}

// newScript returns a cache with the key "model", whose engine is linked to scriptPeer.
func newScript(t *testing.T) (*script, *kvcache.Cache) {
	s := &script{notices: make(chan []byte), sent: make(chan []byte, 1), onRead: func([]transport.Piece) {}}
	s.life, s.end = context.WithCancel(context.Background())
	engine := start(kvcache.Config{Role: kvcache.Mixed, ID: "engine", Endpoint: s})
	t.Cleanup(func() { check(engine.Close()) })
	go s.accept(s)
	s.say(must(proto.Marshal(&datapb.CacheHello{Id: "peer", Wanted: "engine"})))
	<-s.sent
	return s, must(engine.Allocate(kvcache.FastDeploy(geometry, blocks), kvcache.WithKeys("model")))
}

func notice(leg uint64, n *datapb.CacheNotice) []byte {
	n.Leg = leg
	return must(proto.Marshal(n))
}

func beginNotice(leg uint64, id string) []byte {
	only := &datapb.CacheRank{Size: 1}
	return notice(leg, &datapb.CacheNotice{Step: &datapb.CacheNotice_Begin{Begin: &datapb.CacheBegin{
		Request: id, Destination: only, Selection: &datapb.CacheSelection{Blocks: []uint32{1}}, Regions: []uint64{7}, Offsets: []int64{0},
		Layout: &datapb.CacheLayout{
			Layers: 3, Heads: 2, HeadDim: 4, BlockTokens: 8, Dtype: "F16", Blocks: 2, Rank: only,
			Strides: &datapb.CacheStrides{Block: 768, Layer: 256, Kv: 128, Token: 16, Head: 8},
		},
	}}})
}

func askNotice(leg uint64, id, key string) []byte {
	ask := &datapb.CacheAsk{Request: id, Key: key, Destination: &datapb.CacheRank{Size: 1}, Selection: &datapb.CacheSelection{Blocks: []uint32{9}}}
	return notice(leg, &datapb.CacheNotice{Step: &datapb.CacheNotice_Ask{Ask: ask}})
}

var (
	allLayers = &datapb.CacheNotice{Step: &datapb.CacheNotice_Layers{Layers: &datapb.CacheLayers{Count: 3}}}
	held      = &datapb.CacheNotice{Step: &datapb.CacheNotice_Held{Held: true}}
	arrived   = &datapb.CacheNotice{Step: &datapb.CacheNotice_Arrived{Arrived: 1}}
	finished  = &datapb.CacheNotice{Step: &datapb.CacheNotice_Finished{Finished: true}}
	gaveUp    = &datapb.CacheNotice{Step: &datapb.CacheNotice_SourceAbort{SourceAbort: &datapb.CacheAbort{Cause: 99}}}
)

func TestNoticesOutOfTurnNeverMakeARequestWhole(t *testing.T) {
	for says, notices := range map[string][][]byte{
		"had not arrived":  {beginNotice(2, "r"), notice(2, held)},
		"are not due":      {beginNotice(2, "r"), notice(2, allLayers), notice(2, allLayers)},
		"is not free":      {beginNotice(2, "r"), beginNotice(2, "r")},
		"malformed notice": {{0xff}},
	} {
		s, cache := newScript(t)
		arrival := must(cache.Expect(t.Context(), request("r", scriptPeer, 5)))
		for _, n := range notices {
			s.say(n)
		}
		wantError(t, errorOf(arrival.Wait(t.Context())), nil, "peer", says)
	}
	s, cache := newScript(t)
	offer := must(cache.Offer(t.Context(), request("r", nil, 5)))
	s.say(askNotice(1, "r", ""))
	s.say(notice(1, arrived))
	wantError(t, errorOf(offer.Wait(t.Context())), nil, "layers that were not written")
}

func TestAPeerCanLeaveOnlySoManyRequestsWaiting(t *testing.T) {
	const room = 4096
	s, _ := newScript(t)
	for leg := range uint64(room + 1) {
		s.say(beginNotice(2*leg, "early"))
	}
	if got := s.hear(); got.Leg != 2*room || got.GetDestinationAbort().GetCause() != datapb.CacheAbort_CAUSE_BUSY {
		t.Fatalf("got %v", got)
	}
	s.say(askNotice(1, "r", "model"))
	if got := s.hear(); got.GetSourceAbort().GetCause() != datapb.CacheAbort_CAUSE_BUSY {
		t.Fatalf("got %v", got)
	}
	s.say(notice(0, gaveUp))
	s.say(askNotice(3, "r", "model"))
	if got := s.hear(); got.GetBegin() == nil {
		t.Fatalf("a request that was withdrawn still takes up room: got %v", got)
	}
}

func TestAPeerThatAsksAndNeverListensIsCutOff(t *testing.T) {
	if testing.Short() {
		t.Skip("it makes 64 MiB of notices, and uses no back end")
	}
	s, cache := newScript(t)
	arrival := must(cache.Expect(t.Context(), request("r", scriptPeer, 5)))
	// Each answer repeats this long ID.
	ask := &datapb.CacheAsk{Key: "model", Request: strings.Repeat("r", 4096)}
	abort := &datapb.CacheNotice{Step: &datapb.CacheNotice_DestinationAbort{DestinationAbort: &datapb.CacheAbort{}}}
	round := [][]byte{notice(1, &datapb.CacheNotice{Step: &datapb.CacheNotice_Ask{Ask: ask}}), notice(1, abort)}
	for i := 0; i < 1<<16 && s.say(round[i%2]); i++ { //nolint:revive // The condition does the work.
	}
	wantError(t, errorOf(arrival.Wait(ended())), transport.ErrPeerLost, "answers untaken")
}

// FuzzNotices plays a peer that may say anything. Reads must stay within the
// blocks that were set aside, and no block may stay held once the link has ended.
func FuzzNotices(f *testing.F) {
	join := func(notices ...[]byte) (all []byte) {
		for _, n := range notices {
			all = append(binary.AppendUvarint(all, uint64(len(n))), n...)
		}
		return all
	}
	find := &datapb.CacheNotice{Step: &datapb.CacheNotice_Find{Find: "model"}}
	f.Add(join(beginNotice(2, "expected"), notice(2, allLayers), notice(1, find), notice(2, held)))
	f.Add(join(beginNotice(3, "pulled"), notice(3, allLayers), notice(3, gaveUp), beginNotice(4, "early")))
	f.Add(join(askNotice(1, "offered", ""), notice(1, arrived), notice(1, finished), askNotice(3, "r", "model")))
	f.Fuzz(func(t *testing.T, notices []byte) {
		s, cache := newScript(t)
		s.onRead = func(pieces []transport.Piece) {
			for _, p := range pieces {
				if within := p.LocalOffset % (blocks * blockSize); p.Length <= 0 || p.RemoteOffset < 0 || within < 5*blockSize || within+p.Length > 7*blockSize {
					t.Errorf("it reads %+v", p)
				}
			}
		}
		arrivals := []*kvcache.Arrival{must(cache.Expect(t.Context(), request("expected", scriptPeer, 5))), must(cache.Pull(t.Context(), request("pulled", scriptPeer, 6)))}
		offer := writeAll(must(cache.Offer(t.Context(), request("offered", scriptPeer, 7))))
		for {
			next, n := protowire.ConsumeBytes(notices)
			if n < 0 || !s.say(slices.Clone(next)) {
				break
			}
			notices = notices[n:]
		}
		s.say([]byte{0xff})
		_ = errors.Join(errorOf(arrivals[0].Wait(t.Context())), errorOf(arrivals[1].Wait(t.Context())), errorOf(offer.Wait(t.Context())))
		if <-s.life.Done(); cache.Held() > 0 {
			t.Errorf("%d blocks are still held", cache.Held())
		}
	})
}
