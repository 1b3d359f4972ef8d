package main

import (
	"strings"
	"testing"
	"time"
)

func init() { completionPatience = time.Minute } // The machine may be busy.

func TestCompletesNamesFromTheCluster(t *testing.T) {
	s := onCluster(t)
	for _, name := range []string{"trainer", "rollout"} {
		s.muster(0, "group create --wait 1m -f", s.file("{name: "+name+", bundles: [{CPU: 1}]}"))
	}
	if got := s.muster(0, "__complete group show t").stdout; got != "trainer\n:4\n" {
		t.Errorf("groups that begin with t: %q", got)
	}
	if got := s.muster(0, "__complete group show trainer", "").stdout; got != ":4\n" {
		t.Errorf("after the name: %q", got)
	}
	if got := s.muster(0, "__complete node drain", "").stdout; strings.Count(got, "\n") != 3 {
		t.Errorf("two nodes: %q", got)
	}
	s.muster(0, "__complete run --strategy", "").prints("STRICT_SPREAD")
}
