package codec

import (
	"encoding"
	"reflect"
	"strings"

	"github.com/fxamacker/cbor/v2"
	"google.golang.org/protobuf/proto"
)

// leastSize returns a size that value's encoding cannot be under, so that a huge one is refused before it is copied.
func leastSize(value any) int {
	if newMessage(reflect.TypeOf(value)) != nil {
		return proto.Size(value.(proto.Message))
	}
	return leastCBOR(reflect.ValueOf(value), 4)
}

// leastCBOR counts a byte for each element, and does not look inside lists or maps, so it costs little whatever the size.
func leastCBOR(v reflect.Value, depth int) (size int) {
	switch kind := v.Kind(); {
	case depth == 0:
	case kind == reflect.Pointer || kind == reflect.Interface:
		return leastCBOR(v.Elem(), depth-1)
	case kind == reflect.String || kind == reflect.Slice || kind == reflect.Map:
		size = v.Len()
	case kind == reflect.Struct:
		for i := range v.NumField() {
			// Most fields are small, and it is the look at their tags that costs.
			if n := leastCBOR(v.Field(i), depth-1); n > 1<<10 && alwaysSent(v.Type().Field(i)) {
				size += n
			}
		}
	}
	if size > 1<<10 && encodesItself(v.Type()) {
		return 0
	}
	return size
}

func alwaysSent(f reflect.StructField) bool {
	return f.IsExported() && !f.Anonymous && !strings.Contains(string(f.Tag), `:"-"`) && !strings.Contains(string(f.Tag), "omitzero")
}

func encodesItself(t reflect.Type) bool {
	t = reflect.PointerTo(t)
	return t.Implements(reflect.TypeFor[cbor.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.BinaryMarshaler]())
}
