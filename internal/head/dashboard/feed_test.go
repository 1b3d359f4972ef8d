package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/muster/muster/client"
)

func TestOneGatheringServesAllViewersAndEndsWithTheLast(t *testing.T) {
	started, ended := 0, 0
	f := &feed{run: func(ctx context.Context, show func(picture)) {
		started++
		show(picture{"nodes": {}})
		<-ctx.Done()
		ended++
	}}
	for spell := 1; spell <= 2; spell++ {
		_, firstLeaves := f.join()
		r, secondLeaves := f.join()
		if shown, changed := r.latest(); shown == nil {
			<-changed
		}
		if firstLeaves(); started != spell || ended != spell-1 {
			t.Fatalf("with a viewer, %d have started and %d ended", started, ended)
		}
		if secondLeaves(); ended != spell {
			t.Fatal("it gathers for nobody")
		}
	}
}

func TestOnlyChangesAreSent(t *testing.T) {
	before := picture{"nodes": {"same": []byte("1"), "changed": []byte("1"), "gone": []byte("1")}, "owners": {"a": []byte("1")}}
	after := picture{"nodes": {"same": []byte("1"), "changed": []byte("2"), "new": []byte("3")}, "owners": {"a": []byte("1")}, "events": {}}
	if got, _ := json.Marshal(after.since(before)); string(got) != `{"events":{},"nodes":{"changed":2,"gone":null,"new":3}}` {
		t.Errorf("sent %s", got)
	}
}

func TestSlowGatheringBacksOff(t *testing.T) {
	if got := fmt.Sprint(interval(time.Millisecond), interval(time.Second), interval(time.Minute)); got != "1s 9s 30s" {
		t.Errorf("the intervals are %s", got)
	}
}

func TestAFailedRankIsListedHoweverLargeItsJob(t *testing.T) {
	workers := make([]client.WorkerInfo, 2*maxRanks)
	workers[1000] = client.WorkerInfo{Role: "rollout", Instance: 3, Rank: 1, LastFailure: &client.Failure{Cause: "exit 1", Tail: "Traceback\nValueError\n"}}
	ranks := listRanks(workers)
	if len(ranks) != maxRanks || ranks[0].Label != "rollout/3 1" || ranks[0].Failure != "exit 1: ValueError" {
		t.Errorf("%d are listed, and the first is %+v", len(ranks), ranks[0])
	}
}
