package weights_test

import (
	"errors"
	"testing"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

func bytesNamed(name string, data []byte) weights.Tensor {
	return weights.Tensor{Name: name, DType: transport.U8, Shape: []int64{int64(len(data))}, Host: data}
}

// A commit would write one over the other, and call the result a whole version.
func TestTiedTensorsArePublishedButNotAttached(t *testing.T) {
	endpoint, tied, memory := openFor(t, "both"), []byte{1, 2, 3, 4}, make([]byte, 8)
	offer := must(weights.Publish(t.Context(), endpoint, 1, []weights.Tensor{bytesNamed("embedding", tied), bytesNamed("head", tied)})).Offer()
	receiver := weights.NewReceiver(endpoint)
	attach := func(head []byte) error {
		return receiver.Attach([]weights.Tensor{bytesNamed("embedding", memory[:4]), bytesNamed("head", head)})
	}
	wantError(t, attach(memory[:4]), nil, `"embedding" and "head" share memory`)
	wantError(t, attach(memory[3:7]), nil, `"embedding" and "head" share memory`)
	check(errors.Join(attach(memory[2:2]), attach(memory[4:])))
	must(receiver.Load(t.Context(), offer))
	if string(memory) != string(tied)+string(tied) {
		t.Error(memory)
	}
}

func TestATiedTensorIsTakenUnderAnyOfItsNames(t *testing.T) {
	endpoint, memory := openFor(t, "both"), make([]byte, 2)
	embedding := bytesNamed("embedding", memory)
	embedding.Shards = []weights.Shard{{Name: "embedding", Shape: []int64{2}, Tied: []string{"head"}}}
	receiver := weights.NewReceiver(endpoint)
	check(receiver.Attach([]weights.Tensor{embedding}))
	load := func(offered ...weights.Tensor) error {
		return errorOf(receiver.Load(t.Context(), must(weights.Publish(t.Context(), endpoint, 1, offered)).Offer()))
	}
	for want, offered := range map[string][]weights.Tensor{
		"ab": {bytesNamed("embedding", []byte("ab"))},
		"cd": {bytesNamed("head", []byte("cd"))},
		"ef": {bytesNamed("embedding", []byte("ef")), bytesNamed("head", []byte("ef"))},
	} {
		if check(load(offered...)); string(memory) != want {
			t.Errorf("the tensor holds %q, want %q", memory, want)
		}
	}
	wantError(t, load(bytesNamed("embedding", []byte("ab")), bytesNamed("head", []byte("cd"))), weights.ErrMismatch, `"embedding" and "head" are tied here`)
	wantError(t, load(bytesNamed("head", []byte("abc"))), weights.ErrMismatch, `"head" is U8 [2] here`)
	wantError(t, load(bytesNamed("other", []byte("ab"))), weights.ErrMismatch, `"embedding" is held here, but not offered`)
}

func TestAttachRefusesTheMemoryThatItWouldFree(t *testing.T) {
	s := newScene(t)
	s.wantError(s.receiver.Attach(s.receiver.Tensors()[1:]), nil, `"t1"`, "receiver has allocated")
	s.wantHeld(1, s.first)
}

func TestZeroValuesDoNotPanic(t *testing.T) {
	endpoint := openFor(t, "both")
	publication := must(weights.Publish(t.Context(), endpoint, 1, []weights.Tensor{bytesNamed("empty", nil)}, nil, weights.Among(nil)))
	receiver := weights.NewReceiver(endpoint, nil)
	wantError(t, errorOf(receiver.Load(t.Context(), weights.Offer{})), nil, "the offer is empty")
	must(receiver.Load(t.Context(), publication.Offer(), nil, weights.Over(nil)))
	wantError(t, publication.Send(t.Context(), nil), nil, "no group")
	wantError(t, errorOf(weights.Digest(t.Context(), []weights.Tensor{{Name: "w", Device: &transport.DeviceMemory{Size: -1}}})), nil, `"w"`)
}

// full is an endpoint that can register nothing as large as two bytes.
type full struct{ transport.Endpoint }

func (e full) Register(memory transport.Memory) (transport.Region, error) {
	if memory.Size() > 1 {
		return 0, errors.New("no room")
	}
	return e.Endpoint.Register(memory)
}

func TestATensorThatCannotBeRegisteredIsNamed(t *testing.T) {
	tensors := []weights.Tensor{bytesNamed("a", []byte{1}), bytesNamed("b", []byte{1, 2})}
	wantError(t, errorOf(weights.Publish(t.Context(), full{openFor(t, "trainer")}, 1, tensors)), nil, `tensor "b": no room`)
}
