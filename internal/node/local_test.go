package node

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/release"
)

func TestSocketServesWorkersOfNearReleases(t *testing.T) {
	local, err := serveLocal(filepath.Join(t.TempDir(), "node.sock"))
	if err != nil {
		t.Fatal(err)
	}
	defer local.close()
	secret, _ := local.issue(&ticket{identity: func() *pb.Identity { return &pb.Identity{} }})

	identity, err := local.Attach(t.Context(), &pb.Ticket{Secret: secret, Release: "next 1-99"})
	if release.Stamp(identity.GetRelease()) != release.Own {
		t.Errorf("a newer worker got %v, %v", identity, err)
	}
	_, err = local.Attach(t.Context(), &pb.Ticket{Secret: secret, Release: "distant 98-99"})
	if err == nil || !strings.Contains(err.Error(), "this side is Muster distant (protocols 98 to 99), and the peer is Muster "+release.Version) {
		t.Errorf("a distant worker got %v", err)
	}
}
