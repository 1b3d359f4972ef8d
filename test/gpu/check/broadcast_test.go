package main

import (
	"strings"
	"testing"
)

// scripted starts ranks that say what they run on, and then follow a shell script that knows their $rank.
func scripted(children *family, backend, library, script string) (side, error) {
	plan := broadcast{size: 4e9, backend: "nccl", library: "/lib/libnccl.so.2", exact: true, shared: true}
	const greet = `rank=${NCCL_HOSTID#*-}; read -r seat; echo "{\"Backend\": \"$1\", \"Library\": \"$2\"}" >&3; `
	return plan.start(children, "sh", "sh", "-c", greet+script, "sh", backend, library)
}

func TestABroadcastLastsAsLongAsItsSlowerRank(t *testing.T) {
	children := newFamily(t.Context())
	sample, err := scripted(children, "nccl", "/lib/libnccl.so.2", `while read -r round; do echo $((rank + 1)) >&3; done`)
	var rate float64
	if err == nil {
		rate, err = sample(t.Context(), 0)
	}
	if err := children.end(err); rate != 2 || err != nil {
		t.Errorf("got %v GB/s, %v", rate, err)
	}
}

func TestRanksMustRunOnTheLibraryOfTheRow(t *testing.T) {
	for _, c := range []carrier{{"gloo", "/lib/libnccl.so.2"}, {"nccl", "/opt/libnccl.so.2"}} {
		children := newFamily(t.Context())
		_, err := scripted(children, c.Backend, c.Library, "read -r round")
		if err := children.end(err); err == nil || !strings.Contains(err.Error(), "in place of") {
			t.Errorf("got %v for ranks on %v", err, c)
		}
	}
}

func TestARankThatDiesEndsTheOtherAndIsQuoted(t *testing.T) {
	children := newFamily(t.Context())
	sample, err := scripted(children, "nccl", "/lib/libnccl.so.2", `read -r round; [ "$rank" = 1 ] || read -r never; echo last words; exit 1`)
	if err == nil {
		_, err = sample(t.Context(), 0)
	}
	if err := children.end(err); err == nil || !strings.Contains(err.Error(), "last words") {
		t.Errorf("got %v", err)
	}
}
