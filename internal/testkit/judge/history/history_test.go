package history

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/muster/muster/client"
)

// replay records operations one after another. Each is "KIND ID OUTCOME", where an ID of - is none.
func replay(script string) *History {
	outcomes := map[string]error{"ok": nil, "exists": client.ErrExists, "none": client.ErrNotFound, "unknown": context.DeadlineExceeded}
	h := &History{}
	for line := range strings.SplitSeq(script, ";") {
		words := strings.Fields(line)
		op := h.begin(kind(words[0]), "group g")
		op.id, op.refused = strings.Trim(words[1], "-"), words[2] == "ended"
		h.end(op, outcomes[words[2]])
	}
	return h
}

func TestSoundHistoriesPass(t *testing.T) {
	for name, script := range map[string]string{
		"a name is used twice":           "find - none; create a ok; create - exists; find a ok; remove a ok; find a ok; inspect a ended; create b ok; remove a ok; inspect b ok",
		"a lost answer":                  "create - unknown; find x ok; inspect x ok; create - exists; remove x ok; create a ok",
		"a lost request":                 "create - unknown; find - none; create a ok",
		"a late request":                 "create - unknown; create a ok; remove a ok; find x ok",
		"a refusal shows a lost answer":  "create - unknown; create - exists; find x ok; inspect x ok",
		"a long outage":                  strings.Repeat("create - unknown; ", 500) + "create a ok; remove a ok; find a ok",
		"a withdrawal":                   "create - unknown; find x ok; inspect x ended",
		"a late removal":                 "create a ok; remove a unknown; inspect a ok; inspect a ended",
		"a read that fails says nothing": "create a ok; find - unknown; inspect a unknown",
	} {
		if err := replay(script).Check(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestBadHistoriesAreRefused(t *testing.T) {
	for name, script := range map[string]string{
		"an acknowledged group is lost":    "create a ok; find - none",
		"a name is given twice":            "create a ok; create b ok",
		"a retry meets its own group":      "create - exists",
		"a stale read by name":             "create a ok; remove a ok; create b ok; find a ok",
		"a removed group returns":          "create a ok; remove a ok; inspect a ok",
		"a group ends by itself":           "create a ok; inspect a ended",
		"a lost request displaces a group": "create - unknown; create a ok; find x ok",
		"a lost request arrives twice":     "create - unknown; create - exists; create a ok; remove a ok; create - exists",
		"a group from nowhere":             "find x ok",
		"one request takes effect twice":   "create - unknown; find x ok; remove x ok; find y ok",
		"an old group passes for a new":    "create - unknown; create - unknown; find x ok; remove x ok; create a ok; remove a ok; find x ok",
		"a withdrawal removes another":     "create - unknown; create a ok; inspect a ended",
		"an unknown removal is withdrawn":  "create a ok; remove a unknown; inspect a ended; inspect a ok",
	} {
		if err := replay(script).Check(); !errors.Is(err, ErrNotLinearizable) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOperationsThatOverlapMayComeInEitherOrder(t *testing.T) {
	var h History
	creation := h.begin(create, "group g")
	h.end(h.begin(find, "group g"), client.ErrNotFound)
	creation.id = "a"
	h.end(creation, nil)
	h.end(h.begin(find, "group other"), client.ErrNotFound)
	if err := h.Check(); err != nil || h.Acknowledged() != 1 {
		t.Errorf("got %v, with %d acknowledged", err, h.Acknowledged())
	}
}
