package client

import (
	"context"
	"io"
	"time"

	"github.com/muster/muster/internal/backup"
	"github.com/muster/muster/internal/blob/chunks"
	"github.com/muster/muster/internal/pb"
)

// SnapshotInfo describes a snapshot file.
type SnapshotInfo struct {
	// Cluster is the id of the cluster that it is of.
	Cluster string    `json:"cluster"`
	Saved   time.Time `json:"saved"`
	// Term and Index are how far the ledger had got. Of two snapshots, the later has the higher term, or else the higher index.
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
	// Groups counts those that were live, with those of jobs.
	Groups int `json:"groups"`
	// Files counts the shipped binaries and folders in it, and MissingFiles those in use that no head could give.
	Files        int `json:"files"`
	MissingFiles int `json:"missing_files"`
}

// SaveSnapshot writes the ledger, and the shipped files in use, to a file for `muster snapshot restore`.
// It has all that was acknowledged before the call. The file appears whole or not at all, in
// place of any earlier one, and only its owner can read it: it holds no token, but each job's `env`.
func (c *Client) SaveSnapshot(ctx context.Context, path string) (SnapshotInfo, error) {
	explain := explainer{voice: c.voice}
	defer explain.stop()
	explain.doing("saving the snapshot")
	var manifest backup.Manifest
	err := c.heads.do(ctx, func(ctx context.Context, to *leader) (err error) {
		manifest, err = backup.Keep(path, func(file io.Writer) error {
			stream, err := pb.NewHeadClient(to).SaveSnapshot(ctx, &pb.Empty{})
			if err == nil {
				_, err = io.Copy(explain.metered(file), chunks.Reader(stream.Recv))
			}
			return err
		})
		return err
	})
	return SnapshotInfo(manifest.Summary()), err
}
