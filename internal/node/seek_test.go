package node

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/timing"
)

// detoursInAMinute counts the attempts at each, when of the heads a, b and c only the followers answer.
func detoursInAMinute(t *testing.T, followers ...string) map[way]int {
	attempts := map[way]int{}
	synctest.Test(t, func(*testing.T) {
		s := newSeeker(&node{Config: Config{Timing: timing.Default()}})
		for range time.Minute / longestPause {
			for _, w := range s.detours([]string{"a", "b", "c"}) {
				attempts[w]++
			}
			for _, head := range followers {
				s.note(outcome{lead{way: way{head: head}}, contract.ErrNotLeader})
			}
			time.Sleep(longestPause)
		}
	})
	return attempts
}

func TestSilentHeadsAreNotAskedToRelay(t *testing.T) {
	if attempts := detoursInAMinute(t); len(attempts) > 0 {
		t.Errorf("the node tried %v", attempts)
	}
}

func TestRelaysAreTriedSeldomButInTime(t *testing.T) {
	attempts, least := detoursInAMinute(t, "b", "c"), int(2*time.Minute/timing.Default().Link)
	for _, via := range []string{"b", "c"} {
		if n := attempts[way{"a", via}]; n < least || n > 2*least || len(attempts) != 2 {
			t.Errorf("the node tried %v", attempts)
		}
	}
}
