package nccl

import (
	"fmt"
	"testing"
)

func TestCampsPutTheMajorityFirst(t *testing.T) {
	got := fmt.Sprint(divide([]rune("abbbcbdd"), func(r rune) rune { return r }))
	if want := "[ranks 1-3, 5 ranks 6-7 rank 0 rank 4]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
