package head

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc"

	"github.com/muster/muster/internal/backup"
	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/blob/chunks"
	"github.com/muster/muster/internal/datadir"
	"github.com/muster/muster/internal/head/disk"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

func (s service) SaveSnapshot(_ *pb.Empty, stream grpc.ServerStreamingServer[pb.Chunk]) error {
	return s.withReplica(func(r *replica) error {
		// A leader that has been cut off would save less than has been acknowledged.
		if err := r.await(func() raft.Future { return r.raft.Barrier(0) }); err != nil {
			return err
		}
		_, lacking, _ := s.shipped()
		for _, hash := range lacking {
			_ = s.copyBlob(stream.Context(), hash, s.heads()) // The file names what is still missing.
		}
		out := bufio.NewWriterSize(chunkWriter{stream}, 256<<10)
		if err := save(out, s.ledger, r.raft.CurrentTerm(), s.blobs); err != nil {
			return err
		}
		return out.Flush()
	})
}

type chunkWriter struct {
	stream grpc.ServerStreamingServer[pb.Chunk]
}

func (w chunkWriter) Write(data []byte) (int, error) {
	return len(data), chunks.Send(bytes.NewReader(data), w.stream.Send)
}

func save(w io.Writer, l *ledger.Ledger, term uint64, blobs *blob.Store) error {
	manifest := backup.Manifest{Saved: time.Now().UTC(), Term: term}
	var image ledger.Image
	var hashes []string
	l.View(func(s *ledger.State) {
		image = s.Image()
		manifest.Cluster, manifest.Index, hashes = s.Cluster, s.Index, s.Shipped()
		for _, group := range s.Groups {
			if group.State != pb.Group_REMOVED {
				manifest.Groups++
			}
		}
	})
	var state bytes.Buffer
	if err := image.Encode(&state); err != nil {
		return err
	}
	return backup.Write(w, manifest, state.Bytes(), hashes, blobs.Path)
}

// Salvage writes a snapshot file from the folder of a head that does not run. It
// has all that the head had stored, of which the last entries may never have been acknowledged.
func Salvage(path string, w io.Writer) error {
	if !disk.Exists(path) {
		return fmt.Errorf("%s holds no ledger; give the --data-dir of a head", path)
	}
	dir, blobs, err := openFolder(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	var unreadable error
	m := &machine{ledger: ledger.New(), fail: func(err error) { unreadable = err }}
	term, err := disk.Replay(dir.Path(), m)
	if err := cmp.Or(err, unreadable); err != nil {
		return err
	}
	if m.ledger.View(func(s *ledger.State) {
		if s.Cluster == "" {
			err = fmt.Errorf("the head of %s has never had a ledger; give another head's folder", path)
		}
	}); err != nil {
		return err
	}
	return save(w, m.ledger, term, blobs)
}

// Restore makes, from a snapshot file, the folder of a lone head. It refuses one that has a ledger.
func Restore(path string, file io.ReadSeeker) (backup.Manifest, error) {
	// The whole file is checked first, so that a bad one leaves no folder.
	manifest, data, err := backup.Read(file, nil)
	if err != nil {
		return manifest, err
	}
	state, err := ledger.Restore(data)
	if err != nil {
		return manifest, fmt.Errorf("%w: %w", backup.ErrUnreadable, err)
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return manifest, err
	}
	dir, blobs, err := openFolder(path)
	if err != nil {
		return manifest, err
	}
	defer dir.Close()
	if disk.Exists(dir.Path()) {
		return manifest, fmt.Errorf("%s already holds a ledger, or part of one: move it away, or give another --data-dir", dir.Path())
	}

	state.Rebase(leap(state.Index))
	return manifest, disk.Seed(dir.Path(), server(ledger.NewID(), "restored:0"), state.Index, leap(manifest.Term), func() ([]byte, error) {
		if _, _, err := backup.Read(file, blobs.Put); err != nil {
			return nil, err
		}
		return state.Snapshot()
	})
}

// leap returns a term or an index above any that nodes have seen: of the lost ledger, which went on after the
// snapshot, or of an earlier restore. The clock outruns both, but only while no restore gets ahead of it.
// So the fixed step is only for a clock that is plainly wrong.
func leap(from uint64) uint64 {
	if now := time.Now(); now.Year() >= 2000 && uint64(now.UnixMicro()) > from {
		return uint64(now.UnixMicro())
	}
	return from + 1<<32
}

func openFolder(path string) (*datadir.Dir, *blob.Store, error) {
	dir, err := datadir.Open(path, "head", ledger.Format)
	if err != nil {
		return nil, nil, err
	}
	blobs, err := blob.OpenStore(dir.Path(blobDir), blobLimit, func(string) bool { return true })
	if err != nil {
		return nil, nil, errors.Join(err, dir.Close())
	}
	return dir, blobs, nil
}
