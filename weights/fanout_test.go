package weights_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/tcp"
	"github.com/muster/muster/weights"
)

// senders names those that sent a receiver bytes.
func senders(result weights.Result) string {
	names := slices.Sorted(maps.Keys(result.Sources))
	for i, name := range names {
		names[i], _, _ = strings.Cut(name, " (")
	}
	return strings.Join(names, " ")
}

// fleet returns receivers of the whole model, each on the machine that its name starts with.
func fleet(t *testing.T, m medium, names ...string) []*rank {
	return times(len(names), func(i int) *rank { return m.server(t, names[i], tp(0, 1), weights.Machine(names[i][:1])) })
}

func TestBytesEnterAndLeaveEachMachineOnce(t *testing.T) {
	model := reference{version: 1}
	offer := must(overTCP.rank(t, "t0", fsdp(0, 1)).publish(model, weights.Machine("t"))).Offer()
	ranks := fleet(t, overTCP, "a0", "a1", "a2", "b0", "b1", "c0", "d0", "t1", "t2")
	in, out := map[byte]int64{}, map[byte]int64{}
	for i, result := range atOnce(len(ranks), func(i int) weights.Result { return ranks[i].load(offer) }) {
		ranks[i].wantHeld(model)
		for sender, bytes := range result.Sources {
			if sender[0] != ranks[i].name[0] {
				in[ranks[i].name[0]] += bytes
				out[sender[0]] += bytes
			}
		}
	}
	once := tp(0, 1).shardBytes()
	if want := map[byte]int64{'a': once, 'b': once, 'c': once, 'd': once}; !maps.Equal(in, want) || slices.Max(slices.Collect(maps.Values(out))) != once {
		t.Errorf("machines took %v and sent %v, of a version of %d bytes", in, out, once)
	}
}

func TestOnThePublishersMachineOnlyTCPNeedsARelay(t *testing.T) {
	for from, m := range map[string]medium{"t0": overSHM, "t1": overTCP} {
		model := reference{version: 1}
		offer := must(m.rank(t, "t0", fsdp(0, 1)).publish(model, weights.Machine("t"))).Offer()
		ranks := fleet(t, m, "t1", "t2")
		ranks[0].load(offer)
		if result := ranks[1].load(offer); senders(result) != from {
			t.Errorf("over %s, the second receiver read from %s; want %s", result.Backend, senders(result), from)
		}
		ranks[1].wantHeld(model)
	}
}

// chain starts loads one behind the other, while the first is stalled. It returns once each has read from the one before.
func chain(offer weights.Offer, ranks []*rank) (results []func() (weights.Result, error), resume func()) {
	for i, r := range ranks {
		stalled, release := r.endpoint.stall(0)
		if i == 0 {
			stalled, resume = r.endpoint.stall(8)
		}
		var result weights.Result
		wait := later(func() (err error) {
			result, err = r.receiver.Load(r.Context(), offer)
			return err
		})
		results = append(results, func() (weights.Result, error) {
			err := wait()
			return result, err
		})
		stalled()
		release()
	}
	return results, resume
}

func TestARelayPassesChunksOnBeforeItHasAll(t *testing.T) {
	model := reference{version: 1}
	ranks := fleet(t, overTCP, "a", "b", "c")
	results, resume := chain(must(overTCP.rank(t, "trainer", fsdp(0, 1)).publish(model)).Offer(), ranks)
	resume()
	for i, from := range []string{"trainer", "a", "b"} {
		if result := must(results[i]()); senders(result) != from || result.Notes != nil {
			t.Errorf("%s got %#v; want all from %s", ranks[i].name, result, from)
		}
		ranks[i].wantHeld(model)
	}
}

func TestTheOthersGoOnWhenARelayDies(t *testing.T) { outliveARelay(t, overTCP) }

func outliveARelay(t *testing.T, m medium) {
	for victim := range 2 {
		model := reference{version: 1}
		ranks := fleet(t, m, "a", "b", "c", "d")
		results, resume := chain(must(m.rank(t, "trainer", fsdp(0, 1)).publish(model)).Offer(), ranks)
		ranks[victim].endpoint.Close()
		resume()
		for i, r := range ranks {
			result, err := results[i]()
			if i == victim {
				wantError(t, err, transport.ErrClosed)
				continue
			}
			check(err)
			r.wantHeld(model)
			failed := slices.ContainsFunc(result.Notes, func(note string) bool { return strings.HasPrefix(note, "a relay failed: "+ranks[victim].name) })
			if failed != (i == victim+1) || result.Bytes != r.tensors.shardBytes() {
				t.Errorf("after %s died, %s got %#v", ranks[victim].name, r.name, result)
			}
		}
	}
}

func TestARelayWithWrongBytesIsPassedOver(t *testing.T) {
	model := reference{version: 1}
	offer := must(overTCP.rank(t, "trainer", fsdp(0, 1)).publish(model)).Offer()
	ranks := fleet(t, overTCP, "a", "b", "c")
	ranks[0].load(offer, weights.InPlace())
	ranks[0].tensors[1].Host[0]++
	result := ranks[1].load(offer)
	ranks[1].wantHeld(model)
	wantError(t, errors.New(fmt.Sprint(result.Notes)), nil, "a relay failed: a", "checksum mismatch")
	if from := senders(ranks[2].load(offer)); from != "b" {
		t.Errorf("c read from %s", from)
	}
}

func TestAReceiverThatStagesAnOfferAgainStillRelaysIt(t *testing.T) {
	offer, ranks := offerOf(t, one), fleet(t, overTCP, "a", "b")
	ranks[0].load(offer)
	ranks[0].load(offer)
	if result := ranks[1].load(offer); senders(result) != "a" || result.Notes != nil {
		t.Errorf("b got %#v", result)
	}
}

func TestAReceiverThatCannotBeDialledRelaysNothing(t *testing.T) {
	offer := must(overTCP.rank(t, "trainer", fsdp(0, 1)).publish(reference{version: 1})).Offer()
	deaf := overTCP
	deaf.open = func(name string) transport.Endpoint {
		config := configFor(name)
		config.Listen = ""
		return must(tcp.Open(config))
	}
	for _, r := range fleet(t, deaf, "a", "b") {
		if result := r.load(offer); senders(result) != "trainer" || result.Notes != nil {
			t.Errorf("%s got %#v", r.name, result)
		}
	}
}

func TestAChainEndsWithItsPublishersName(t *testing.T) {
	trainer := overTCP.rank(t, "trainer", fsdp(0, 1))
	ranks := fleet(t, overTCP, "a", "b", "c")
	results, resume := chain(must(trainer.publish(reference{version: 1})).Offer(), ranks)
	trainer.endpoint.Close()
	resume()
	for i, r := range ranks {
		wantError(t, errorOf(results[i]()), transport.ErrPeerLost, "trainer")
		r.wantNothingHeld()
	}
}

func TestACopyOnTheReceiversMachineIsPreferred(t *testing.T) {
	trainer := teamOf(t, overTCP.rank(t, "a0", fsdp(0, 1)), overTCP.rank(t, "b0", fsdp(0, 1)))
	offers := make([]weights.Offer, 2)
	trainer.each(func(i int, r *rank, among weights.Option) error {
		offers[i] = must(r.publish(reference{version: 1}, among, weights.Machine(r.name[:1]))).Offer()
		return nil
	})
	if offers[0] != offers[1] || offers[0].Bytes != fsdp(0, 1).shardBytes() {
		t.Errorf("the ranks offer %+v", offers)
	}
	for _, r := range fleet(t, overTCP, "a1", "b1") {
		if from := senders(r.load(offers[0])); from != r.name[:1]+"0" {
			t.Errorf("%s read from %s", r.name, from)
		}
	}
}
