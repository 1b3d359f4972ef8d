package exam

import (
	"strings"
	"testing"

	"github.com/muster/muster/internal/release"
)

func TestExaminerAnswersOnlyNearReleases(t *testing.T) {
	take := func(Setting, Request) (Reply, error) { return Reply{Listening: []string{"here"}}, nil }
	if reply := answer(take, Setting{}, Request{Release: "next 1-99"}); reply.Error != "" || reply.Listening == nil || reply.Release != release.Own {
		t.Errorf("a newer command got %+v", reply)
	}
	if reply := answer(take, Setting{}, Request{Release: "distant 98-99"}); !strings.Contains(reply.Error, "too far apart") || reply.Listening != nil {
		t.Errorf("a distant command got %+v", reply)
	}
}
