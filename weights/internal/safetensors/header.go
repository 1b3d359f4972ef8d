package safetensors

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"
)

const metadataKey = "__metadata__"

// decodeHeader returns entries whose offsets count from the start of the data.
func decodeHeader(header []byte) (File, error) {
	if err := checkJSON(header); err != nil {
		return File{}, fmt.Errorf("the header is %w", err)
	}
	var file File
	err := eachMember(header, "tensor", func(name string, value json.RawMessage) error {
		if name == metadataKey {
			if json.Unmarshal(value, &file.Metadata) != nil {
				return errors.New(metadataKey + " must map strings to strings")
			}
			return nil
		}
		entry, err := decodeEntry(value)
		if err != nil {
			return fmt.Errorf("tensor %q: %w", name, err)
		}
		entry.Name = name
		file.Entries = append(file.Entries, entry)
		return nil
	})
	return file, err
}

func decodeEntry(object []byte) (Entry, error) {
	var e Entry
	var offsets []int64
	err := eachMember(object, "field", func(field string, value json.RawMessage) (err error) {
		switch field {
		case "dtype":
			if json.Unmarshal(value, &e.DType) != nil {
				err = errors.New("dtype must be a string")
			}
		case "shape":
			e.Shape, err = decodeCounts(field, value)
		case "data_offsets":
			offsets, err = decodeCounts(field, value)
		}
		return err
	})
	switch {
	case err != nil:
		return e, err
	case e.DType == "" || e.Shape == nil || offsets == nil:
		return e, errors.New("it needs dtype, shape and data_offsets")
	case len(offsets) != 2 || offsets[1] < offsets[0]:
		return e, errors.New("data_offsets must be a start and an end that is not before it")
	}
	e.Offset = offsets[0]
	if e.Size, err = e.DType.Size(e.Shape...); err != nil {
		return e, err
	}
	if span := offsets[1] - offsets[0]; span != e.Size {
		return e, fmt.Errorf("shape %v of %s takes %d bytes, but data_offsets %v span %d", e.Shape, e.DType, e.Size, offsets, span)
	}
	return e, nil
}

// decodeCounts is stricter than json.Unmarshal, which would take null for zero.
func decodeCounts(field string, list []byte) ([]int64, error) {
	var items []json.RawMessage
	if json.Unmarshal(list, &items) != nil || items == nil {
		return nil, fmt.Errorf("%s must be a list of numbers", field)
	}
	counts := make([]int64, len(items))
	for i, item := range items {
		n, err := strconv.ParseInt(string(item), 10, 64)
		switch {
		case item[0] == '-':
			return nil, fmt.Errorf("%s has the negative number %.32s", field, item)
		case errors.Is(err, strconv.ErrRange):
			return nil, fmt.Errorf("%s has the number %.32s, which overflows", field, item)
		case err != nil:
			return nil, fmt.Errorf("%s has %.32q, which is not a whole number", field, item)
		}
		counts[i] = n
	}
	return counts, nil
}

func checkJSON(text []byte) error {
	if !utf8.Valid(text) {
		return errors.New("not valid UTF-8")
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, &struct{}{})); ok {
		// A header is one long line; an index has one for each tensor.
		if breaks := bytes.Count(text[:max(0, syntax.Offset-1)], []byte{'\n'}); breaks > 0 {
			return fmt.Errorf("not valid JSON in line %d: %w", breaks+1, syntax)
		}
		return fmt.Errorf("not valid JSON at byte %d: %w", syntax.Offset, syntax)
	}
	return nil
}

// eachMember visits the members of a valid JSON object. It refuses a repeated
// key, of which json.Unmarshal would silently keep the last.
func eachMember(object []byte, noun string, visit func(key string, value json.RawMessage) error) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return fmt.Errorf("want a JSON object of %ss", noun)
	}
	seen := map[string]bool{}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		if seen[key] {
			return fmt.Errorf("%s %q: duplicate name", noun, key)
		}
		seen[key] = true
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

// EncodeHeader returns all that comes before the data, which must follow in the
// order of entries. It ignores their offsets.
func EncodeHeader(entries []Entry, metadata map[string]string) ([]byte, error) {
	members := map[string]any{}
	if len(metadata) > 0 {
		members[metadataKey] = metadata
	}
	var offset int64
	for _, e := range entries {
		if e.Name == metadataKey {
			return nil, fmt.Errorf("tensor %q: the format reserves that name", e.Name)
		}
		members[e.Name] = map[string]any{
			"dtype":        e.DType,
			"shape":        append([]int64{}, e.Shape...), // A scalar's must not be null.
			"data_offsets": [2]int64{offset, offset + e.Size},
		}
		offset += e.Size
	}
	header, err := json.Marshal(members)
	if err != nil {
		return nil, err
	}
	header = append(header, bytes.Repeat([]byte{' '}, -len(header)&7)...) // Aligns the data.
	if len(header) > maxHeader {
		return nil, fmt.Errorf("the header would take %d bytes, over the limit of 100 MB", len(header))
	}
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), nil
}
