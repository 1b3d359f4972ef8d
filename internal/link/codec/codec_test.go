package codec

import (
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
)

type load struct {
	Version uint64
	Path    string
	Data    []byte
	Shards  map[int][]float32
	At      time.Time
	Next    *load
}

// tagged has a protobuf message's methods, but is not one.
type tagged struct {
	*pb.Gpu
	Tag string
}

func through[T any](t *testing.T, value any) T {
	t.Helper()
	got, err := Decode[T](must(Encode(value)))
	if err != nil {
		t.Errorf("%T: %v", value, err)
	}
	return got
}

func wantKept[T any](t *testing.T, value T) {
	t.Helper()
	if got := through[T](t, value); !reflect.DeepEqual(got, value) {
		t.Errorf("%T: %v came back as %v", value, value, got)
	}
}

func TestRoundTrips(t *testing.T) {
	value := load{
		Version: math.MaxUint64, Path: "not UTF-8: \xff", Data: []byte{0, 0xff},
		Shards: map[int][]float32{-1: {0.1}}, At: time.Unix(1, 2).UTC(), Next: &load{},
	}
	wantKept(t, value)
	wantKept(t, &value)
	wantKept(t, (*load)(nil))
	wantKept(t, []byte{0xff, 0})
	wantKept(t, int64(math.MinInt64))
	wantKept(t, math.Inf(-1))
	wantKept(t, make([]bool, 200_000)) // More than the library allows by default.
	if got := through[float64](t, math.NaN()); !math.IsNaN(got) {
		t.Errorf("NaN came back as %v", got)
	}
}

func TestPointerAndValueAreOneType(t *testing.T) {
	if through[load](t, &load{Version: 1}).Version != 1 || through[*load](t, load{Version: 2}).Version != 2 {
		t.Error("the value was lost")
	}
}

func TestProtobufTravelsAsProtobuf(t *testing.T) {
	gpu := &pb.Gpu{Index: 3, Model: "H100"}
	if encoded := must(Encode(gpu)); encoded.Encoding != pb.Value_PROTOBUF || encoded.Type != "muster.v1.Gpu" {
		t.Errorf("encoded as %v", encoded)
	}
	if got := through[*pb.Gpu](t, gpu); !proto.Equal(got, gpu) {
		t.Errorf("got %v", got)
	}
}

func TestStructThatEmbedsAMessageKeepsItsOwnFields(t *testing.T) {
	value := tagged{Gpu: &pb.Gpu{Model: "H100"}, Tag: "spare"}
	wantKept(t, value)
	wantKept(t, &value)
}

func TestLooseTypes(t *testing.T) {
	if got := through[any](t, "text"); got != "text" {
		t.Errorf("any took %v", got)
	}
	if got := through[any](t, nil); got != nil {
		t.Errorf("any took %v for nil", got)
	}
	if _, err := Decode[struct{}](must(Encode(&pb.Gpu{}))); err != nil {
		t.Errorf("struct{} did not discard a value: %v", err)
	}
}

func failure[T any](_ T, err error) error { return err }

func TestRefusals(t *testing.T) {
	type save struct{ Version uint64 }
	aLoad, aGPU := must(Encode(load{})), must(Encode(&pb.Gpu{}))
	for says, err := range map[string]error{
		"got a load where a save was expected":       failure(Decode[save](aLoad)),
		"got a muster.v1.Gpu where a muster.v1.Node": failure(Decode[*pb.Node](aGPU)),
		"needs its own type":                         failure(Decode[any](aGPU)),
		"cannot decode a load":                       failure(Decode[load](&pb.Value{Type: "load", Data: aLoad.Data[:3]})),
		"cannot encode a chan int":                   failure(Encode(make(chan int))),
	} {
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("error = %v, want %q", err, says)
		}
	}
}

func TestLimit(t *testing.T) {
	const header = 5 // Of a long CBOR byte string.
	data := make([]byte, link.MaxMessage-header+1)
	if _, err := Encode(data[1:]); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := Encode(data); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a byte over it: %v", err)
	}
}
