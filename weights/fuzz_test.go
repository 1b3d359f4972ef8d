package weights

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/tcp"
)

// hermit is an endpoint that reaches only itself, whatever addresses it is told.
type hermit struct{ transport.Endpoint }

func (h hermit) Dial(ctx context.Context, _ transport.Address, service string) (transport.Link, error) {
	return h.Endpoint.Dial(ctx, h.Endpoint.Address(), service)
}

func (h hermit) Address() transport.Address { return transport.Address{HostPort: "nowhere"} }

// A stand has a publication of version 2, and a receiver that holds version 1 of the right half of its tensor.
type stand struct {
	testing.TB
	ctx         context.Context
	endpoint    transport.Endpoint
	publication *Publication
	receiver    *Receiver
	held        []byte
}

func matrix(value byte) []Tensor {
	return []Tensor{{Name: "m", DType: transport.U8, Shape: []int64{4, 8}, Host: bytes.Repeat([]byte{value}, 32)}}
}

func newStand(t testing.TB) *stand {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	s := &stand{TB: t, ctx: ctx, held: make([]byte, 16)}
	endpoint, err := tcp.Open(transport.Config{Key: make([]byte, 32), Silence: time.Minute})
	s.check(err)
	t.Cleanup(func() { endpoint.Close() })
	s.endpoint = hermit{endpoint}

	half := Fuse("half", transport.U8, 0, Split("m", []int64{4, 8}, 1, 1, 2))
	half.Host, s.receiver = s.held, NewReceiver(s.endpoint)
	s.check(s.receiver.Attach([]Tensor{half}))
	first, err := Publish(ctx, s.endpoint, 1, matrix(1), ChunkSize(16))
	s.check(err)
	_, err = s.receiver.Load(ctx, first.Offer())
	s.check(err)
	s.publication, err = Publish(ctx, s.endpoint, 2, matrix(2), ChunkSize(16))
	s.check(err)
	return s
}

func (s *stand) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *stand) encode(message proto.Message) []byte {
	encoded, err := proto.Marshal(message)
	s.check(err)
	return encoded
}

func (s *stand) manifest() *datapb.Manifest {
	return manifestOf(s.publication.stock, s.publication.server.self)
}

// wantWhole checks that nothing has hung, and that the receiver has a whole version or knows that it has none.
func (s *stand) wantWhole() {
	s.check(s.ctx.Err())
	if version, held := s.receiver.Version(); held && bytes.Count(s.held, []byte{byte(version)}) != len(s.held) {
		s.Errorf("version %d is %v", version, s.held)
	}
}

// Whatever manifest a publisher shows, a Stage ends, and leaves the version in use alone.
func FuzzManifest(f *testing.F) {
	seed := newStand(f)
	f.Add(seed.encode(seed.manifest()))
	for _, spoil := range []func(*datapb.ManifestPart){
		func(p *datapb.ManifestPart) { p.Checksums = nil },
		func(p *datapb.ManifestPart) { p.Box = []int64{0, 0, 4, 6} },
		func(p *datapb.ManifestPart) { p.Holders[0].Place.Strides = []int64{1 << 62, -1} },
	} {
		m := seed.manifest()
		spoil(m.Tensors[0].Parts[0])
		f.Add(seed.encode(m))
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		m := new(datapb.Manifest)
		if proto.Unmarshal(encoded, m) != nil {
			return
		}
		s := newStand(t)
		for _, tensor := range m.Tensors { // No fuzzer would guess the region.
			for _, part := range tensor.Parts {
				for _, holder := range part.Holders {
					if holder.Place.GetRegion() != 0 {
						holder.Place.Region = uint64(s.publication.stock.parts[0].region)
					}
				}
			}
		}
		liar, err := newServer(s.publication.stock.memory, "", s.publication.answer)
		s.check(err)
		defer liar.close()
		s.check(liar.show(m))
		_, _ = s.receiver.Stage(s.ctx, Offer{Version: 2, ID: liar.self.Service}) // It may well be a true one.
		s.wantWhole()
	})
}

// Whatever a publisher and a relay are asked, they answer, and the version can still be loaded.
func FuzzRequests(f *testing.F) {
	seed := newStand(f)
	cuts := []*datapb.WeightsCut{{Chunk: 1, Box: []int64{2, 4, 2, 4}}, {Box: []int64{1, 8, 0, 0}}, {Part: 1}}
	f.Add(seed.encode(&datapb.WeightsRequest{Request: &datapb.WeightsRequest_Cuts{Cuts: &datapb.WeightsCuts{Cuts: cuts}}}))
	f.Add(seed.encode(&datapb.WeightsRequest{Request: &datapb.WeightsRequest_Range{Range: &datapb.WeightsRange{First: 1, End: 2}}}))
	f.Add(seed.encode(&datapb.WeightsRequest{Request: &datapb.WeightsRequest_Join{Join: &datapb.WeightsJoin{
		Lane: seed.receiver.held.lane, Receiver: "other", Relay: &datapb.WeightsServer{HostPort: "nowhere", Service: "none"},
	}}}))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		request := new(datapb.WeightsRequest)
		if len(encoded) > transport.MaxNotice/2 || proto.Unmarshal(encoded, request) != nil {
			return
		}
		s := newStand(t)
		for _, server := range []*server{s.publication.server, s.receiver.relay} {
			link, err := dial(s.ctx, s.endpoint, transport.Address{}, server.self.Service)
			s.check(err)
			_, _ = link.ask(s.ctx, request) // A refusal is an answer too.
			s.check(link.Err())
			link.close()
		}
		_, err := s.receiver.Load(s.ctx, s.publication.Offer())
		s.check(err)
		s.wantWhole()
	})
}

// A puppet is a group of two, whose other rank says some messages in turn, whichever call asks for one.
type puppet struct {
	transport.Group
	rank  int
	parts [][]byte // The length and then the body of each message.
}

func (p *puppet) Rank() int                                                { return p.rank }
func (*puppet) Size() int                                                  { return 2 }
func (*puppet) Backend() string                                            { return "tcp" }
func (*puppet) Abort(error)                                                {}
func (*puppet) Barrier(context.Context) error                              { return nil }
func (*puppet) Send(context.Context, int, ...transport.Tensor) error       { return nil }
func (*puppet) Exchange(_ context.Context, _, _ []transport.Message) error { return nil }

func (p *puppet) Receive(_ context.Context, _ int, into ...transport.Tensor) error {
	if len(p.parts) == 0 {
		return io.EOF
	}
	copy(into[0].Host, p.parts[0])
	p.parts = p.parts[1:]
	return nil
}

func (p *puppet) Broadcast(ctx context.Context, root int, tensors ...transport.Tensor) error {
	if root == p.rank {
		return nil
	}
	return p.Receive(ctx, root, tensors...)
}

func (p *puppet) AllGather(ctx context.Context, tensors ...transport.Partition) error {
	whole, part := tensors[0].Whole.Host, tensors[0].Part.Host
	copy(whole[p.rank*len(part):], part)
	return p.Receive(ctx, 1-p.rank, onHost(whole[(1-p.rank)*len(part):][:len(part)]))
}

// Whatever another rank says in a Publish, a Send, a Stage or a Commit, the call ends, and tears no version.
func FuzzGroupMessages(f *testing.F) {
	const (
		publishing = 2 * iota // The lowest bit is the rank.
		sending
		staging
		committing
		choices
		// offerID stands for the offer's own, which is random, and as long.
		offerID = "weights/ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	)
	seed := newStand(f)
	bare, partless := seed.manifest(), seed.manifest()
	bare.Ranks, partless.Tensors[0].Parts = nil, nil
	for _, m := range []*datapb.Manifest{seed.manifest(), bare, partless, nil} {
		f.Add(uint8(publishing), seed.encode(&datapb.WeightsShare{Manifest: m}), []byte{})
	}
	f.Add(uint8(publishing+1), seed.encode(&datapb.WeightsVerdict{Leader: seed.publication.server.self, Tensors: 1}), []byte{})
	f.Add(uint8(publishing+1), seed.encode(&datapb.WeightsVerdict{Failure: failureOf(ErrMismatch)}), []byte{})
	sink := seed.encode(&datapb.WeightsSeat{Offer: offerID, Lane: seed.receiver.held.lane, BucketSize: 8, Missing: []byte{3}})
	orders := &datapb.WeightsOrders{Orders: []*datapb.WeightsOrder{{Cuts: []*datapb.WeightsCut{{Box: []int64{0, 4, 2, 4}}}}, {Step: 1}}}
	f.Add(uint8(sending), sink, seed.encode(orders))
	f.Add(uint8(staging+1), sink, []byte{})
	f.Add(uint8(staging), seed.encode(&datapb.WeightsSeat{Offer: offerID, Service: offerID}), []byte{})
	f.Add(uint8(committing), seed.encode(&datapb.WeightsBallot{Whole: true, Version: 2, Origin: seed.manifest().Origin, Staged: true}), []byte{})

	f.Fuzz(func(t *testing.T, choice uint8, first, second []byte) {
		s := newStand(t)
		offer, group := s.publication.Offer(), &puppet{rank: int(choice % 2)}
		for _, message := range [][]byte{bytes.ReplaceAll(first, []byte(offerID), []byte(offer.ID)), second} {
			group.parts = append(group.parts, binary.LittleEndian.AppendUint64(nil, uint64(len(message))), message)
		}
		switch choice % choices &^ 1 { // Each may fail, but for a Stage, which has links to fall back on.
		case publishing:
			_, _ = Publish(s.ctx, s.endpoint, 2, matrix(2), ChunkSize(16), Among(group))
		case sending:
			_ = s.publication.Send(s.ctx, group)
		case staging:
			_, err := s.receiver.Load(s.ctx, offer, Over(group))
			s.check(err)
		case committing:
			if _, err := s.receiver.Load(s.ctx, offer, Among(group)); errors.Is(err, ErrNotStaged) && s.held[0] != 1 {
				t.Errorf("the version has changed in spite of %q", err)
			}
		}
		s.wantWhole()
	})
}
