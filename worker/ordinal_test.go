package worker

import "testing"

func TestOwnGPUIsLocalRankUnlessItIsSimulated(t *testing.T) {
	t.Setenv("LOCAL_RANK", "1")
	if got, err := ownOrdinal([]GPU{{Index: 5}}); err != nil || got == nil || *got != 1 {
		t.Errorf("a real GPU is %v (%v)", got, err)
	}
	for _, gpus := range [][]GPU{nil, {{Index: 5, Simulated: true}}} {
		if got, err := ownOrdinal(gpus); err != nil || got != nil {
			t.Errorf("%v gives %v (%v)", gpus, got, err)
		}
	}
	t.Setenv("LOCAL_RANK", "")
	if _, err := ownOrdinal([]GPU{{Index: 5}}); err == nil {
		t.Error("a GPU was guessed at")
	}
}
