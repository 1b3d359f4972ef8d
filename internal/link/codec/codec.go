// Package codec encodes the requests and results of actor calls: protobuf
// messages as protobuf, and any other value as CBOR, which keeps bytes, large
// integers and NaN whole, and which other languages can read.
package codec

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/fxamacker/cbor/v2"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
)

// ErrTooLarge reports a value over the limit for an actor message.
var ErrTooLarge = errors.New("over the limit of 64 MiB for an actor message")

// Foreign is a value that another language has encoded. It passes through as it is.
type Foreign struct {
	Type string
	Data []byte
}

func (f Foreign) encode() (*pb.Value, error) {
	if len(f.Data) > link.MaxMessage {
		return nil, tooLarge("message", len(f.Data))
	}
	return &pb.Value{Type: f.Type, Encoding: pb.Value_FOREIGN, Data: f.Data}, nil
}

var (
	encoder = must(cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode())
	decoder = must(cbor.DecOptions{
		MaxNestedLevels: 256, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid,
	}.DecMode())
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newMessage returns an empty t if that is a protobuf message, or else nil.
// A struct that only embeds one has its methods too, but has fields of its own to keep.
func newMessage(t reflect.Type) proto.Message {
	if t == nil || t.Kind() != reflect.Pointer || !t.Implements(reflect.TypeFor[proto.Message]()) {
		return nil
	}
	message := reflect.New(t.Elem()).Interface().(proto.Message)
	if message.ProtoReflect().Interface() != message {
		return nil
	}
	return message
}

// Name returns the name by which a type travels. A pointer goes by what it points to.
func Name(t reflect.Type) string {
	if message := newMessage(t); message != nil {
		return string(proto.MessageName(message))
	}
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return cmp.Or(t.Name(), t.String())
}

// Encode returns value with the name of its type.
func Encode(value any) (*pb.Value, error) {
	if foreign, ok := value.(Foreign); ok {
		return foreign.encode()
	}
	encoded := &pb.Value{Type: "nil"}
	if value != nil {
		encoded.Type = Name(reflect.TypeOf(value))
	}
	if size := leastSize(value); size > link.MaxMessage {
		return nil, tooLarge(encoded.Type, size)
	}
	var err error
	if newMessage(reflect.TypeOf(value)) != nil {
		encoded.Encoding = pb.Value_PROTOBUF
		encoded.Data, err = proto.Marshal(value.(proto.Message))
	} else {
		encoded.Data, err = encoder.Marshal(value)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot encode a %s: %w", encoded.Type, err)
	}
	if isEmptyMap := len(encoded.Data) == 1 && encoded.Data[0] == 0xa0; isEmptyMap && hidesAll(reflect.TypeOf(value)) {
		return nil, fmt.Errorf("cannot encode a %s: only exported fields are sent, and it has none", encoded.Type)
	}
	if len(encoded.Data) > link.MaxMessage {
		return nil, tooLarge(encoded.Type, len(encoded.Data))
	}
	return encoded, nil
}

func tooLarge(name string, size int) error {
	return fmt.Errorf("a %s of at least %d bytes is %w; move bulk data through endpoints", name, size, ErrTooLarge)
}

// hidesAll reports a struct that has fields, but none that is exported.
func hidesAll(t reflect.Type) bool {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Kind() == reflect.Struct && t.NumField() > 0 && !slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool {
		return f.IsExported() || f.Anonymous
	})
}

// Decode returns value as a T. A value of another type is refused, since it
// would decode to zeros; but any takes all CBOR, and struct{} discards anything.
func Decode[T any](value *pb.Value) (result T, err error) {
	t := reflect.TypeFor[T]()
	if t == reflect.TypeFor[struct{}]() {
		return result, nil
	} else if foreign, ok := any(&result).(*Foreign); ok {
		*foreign = Foreign{value.GetType(), value.GetData()}
		return result, nil
	}
	if name := Name(t); t.Kind() != reflect.Interface && name != value.GetType() {
		return result, fmt.Errorf("got a %s where a %s was expected", value.GetType(), name)
	}
	if message := newMessage(t); message != nil {
		result, err = message.(T), proto.Unmarshal(value.GetData(), message)
	} else if value.GetEncoding() == pb.Value_CBOR {
		err = decoder.Unmarshal(value.GetData(), &result)
	} else {
		err = errors.New("it is a protobuf message or another language's value, and needs its own type")
	}
	if err != nil {
		return result, fmt.Errorf("cannot decode a %s: %w", value.GetType(), err)
	}
	return result, nil
}
