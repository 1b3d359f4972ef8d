// Package release names this version of Muster, and settles what it speaks with another.
//
// One number, the protocol, is the version of all that processes say to each other, and of the entries that
// a head can apply. A release speaks a range of them. Every handshake carries each side's [Stamp] in a
// message that it sends anyway, and both sides call [Agree].
package release

import (
	"errors"
	"fmt"
	"strings"
)

// These are variables so that a test can link the same source as another release.
var (
	// Version is also that of the Python package, which refuses a library of another.
	Version = "0.1.0"
	// protocols must include the newest of the release before.
	protocols = "1-1"
)

// A Stamp is a release's version and the range of protocols that it speaks, as in "0.2.0 1-2".
// It is sent and stored. Later releases may add words at its end.
type Stamp string

// Own is this release's.
var Own = Stamp(Version + " " + protocols)

// Version returns the first word.
func (s Stamp) Version() string {
	version, _, _ := strings.Cut(string(s), " ")
	return version
}

// Protocols returns the range, which is 0 to 0 for a text that is no stamp.
func (s Stamp) Protocols() (oldest, newest int) {
	if _, err := fmt.Sscanf(string(s), "%s %d-%d", new(string), &oldest, &newest); err != nil || oldest < 1 || newest < oldest {
		return 0, 0
	}
	return oldest, newest
}

// ErrIncompatible reports a peer with no protocol in common. Users match it as [errors.ErrUnsupported].
var ErrIncompatible error = incompatible{}

type incompatible struct{}

func (incompatible) Error() string { return "the releases are too far apart" }
func (incompatible) Unwrap() error { return errors.ErrUnsupported }

// Agree returns the highest protocol that both speak. The error is worded for the side that has mine.
func Agree(mine, theirs Stamp) (protocol int, err error) {
	myOldest, myNewest := mine.Protocols()
	theirOldest, theirNewest := theirs.Protocols()
	if protocol = min(myNewest, theirNewest); protocol >= max(myOldest, theirOldest, 1) {
		return protocol, nil
	}
	older := "this side"
	if theirNewest < myNewest {
		older = "the peer"
	}
	return 0, fmt.Errorf("%w: this side %s, and the peer %s; upgrade %s, one release at a time", ErrIncompatible, mine.describe(), theirs.describe(), older)
}

func (s Stamp) describe() string {
	oldest, newest := s.Protocols()
	switch version := strings.ToValidUTF8(fmt.Sprintf("%.40s", s.Version()), "?"); {
	case newest == 0:
		return "names no release"
	case oldest == newest:
		return fmt.Sprintf("is Muster %s (protocol %d)", version, newest)
	default:
		return fmt.Sprintf("is Muster %s (protocols %d to %d)", version, oldest, newest)
	}
}
