package nccl

import (
	"bytes"
	"testing"

	"github.com/muster/muster/transport/nccl/internal/library"
)

// trickyID holds what the search for an id looks for.
func trickyID() (id library.ID) {
	copy(id[:], bytes.Repeat([]byte(shortBytes+"ncclUniqueId."), len(id)))
	return id
}

func TestOnlyAPickledIDIsRead(t *testing.T) {
	id := trickyID()
	good := pickleID(id)
	if got, err := pickledID(good); err != nil || got != id {
		t.Errorf("got %q, %v", got, err)
	}
	for name, bad := range map[string][]byte{
		"nothing":       nil,
		"torch's id":    id[:],
		"a short id":    append(bytes.Clone(good[:len(good)-10]), '.'),
		"no end":        good[:len(good)-1],
		"another class": bytes.ReplaceAll(good, []byte("ncclUniqueId"), []byte("other")),
		"more objects":  append(bytes.Clone(good), good...),
	} {
		if _, err := pickledID(bad); err == nil {
			t.Errorf("%s was taken for an id", name)
		}
	}
}
