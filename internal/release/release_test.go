package release

import (
	"errors"
	"testing"
)

func TestBothSidesAgreeOnTheHighestProtocol(t *testing.T) {
	for _, c := range []struct {
		a, b Stamp
		want int
	}{
		{"0.1.0 1-1", "0.1.0 1-1", 1},
		{"0.1.0 1-1", "0.2.0 1-2", 1},
		{"0.2.0 1-2", "0.3.0 2-3", 2},
		{"0.9.0 8-10", "1.0.0-rc1 9-11 and more words", 10},
		{"0.1.0 1-1", "0.3.0 2-3", 0},
		{"0.1.0 1-1", "", 0},
		{"0.1.0 1-1", "0.1.0 0-1", 0},
		{"0.3.0 1-3", "0.1.0 2-1", 0},
		{"", "", 0},
	} {
		for _, pair := range [][2]Stamp{{c.a, c.b}, {c.b, c.a}} {
			if got, err := Agree(pair[0], pair[1]); got != c.want || errors.Is(err, ErrIncompatible) != (c.want == 0) {
				t.Errorf("Agree(%q, %q) = %d, %v; want %d", pair[0], pair[1], got, err, c.want)
			}
		}
	}
	if _, err := Agree(Own, Own); err != nil || Own.Version() != Version {
		t.Errorf("this release's stamp is %q: %v", Own, err)
	}
}

func TestRefusalNamesBothSidesAndTheCure(t *testing.T) {
	const old, next = "is Muster 0.1.0 (protocol 1)", "is Muster 0.3.0 (protocols 2 to 3)"
	for pair, want := range map[[2]Stamp]string{
		{"0.1.0 1-1", "0.3.0 2-3"}: "this side " + old + ", and the peer " + next + "; upgrade this side",
		{"0.3.0 2-3", "0.1.0 1-1"}: "this side " + next + ", and the peer " + old + "; upgrade the peer",
		{"0.1.0 1-1", "noise"}:     "this side " + old + ", and the peer names no release; upgrade the peer",
	} {
		want = "the releases are too far apart: " + want + ", one release at a time"
		if _, err := Agree(pair[0], pair[1]); !errors.Is(err, errors.ErrUnsupported) || err.Error() != want {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
}
