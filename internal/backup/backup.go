// Package backup reads and writes the file of `muster snapshot`. Every later release must read it:
//
//	muster snapshot 1   a line, with the version of this layout
//	{...}               a line of JSON: the Manifest
//	the ledger          a pb.Snapshot
//	the shipped files   in the manifest's order
//	a checksum          the SHA-256 of all that comes before, as 32 bytes
package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/muster/muster/internal/blob"
)

const (
	version   = 1
	firstLine = "muster snapshot %d\n"
	// maxManifest holds some 100,000 files.
	maxManifest = 16 << 20
	// maxLedger is the most that protobuf can hold.
	maxLedger = 2 << 30
)

// ErrUnreadable reports a file that is damaged, of a newer release, or no snapshot.
var ErrUnreadable = errors.New("not a snapshot that can be restored")

// Manifest describes a snapshot file.
type Manifest struct {
	Cluster string    `json:"cluster"`
	Saved   time.Time `json:"saved"`
	Term    uint64    `json:"term"`
	Index   uint64    `json:"index"`
	// Groups counts the live ones, those of jobs included.
	Groups     int    `json:"groups"`
	LedgerSize int64  `json:"ledger_size"`
	Files      []File `json:"files,omitempty"`
	// Missing are the hashes of the files in use that could not be had.
	Missing []string `json:"missing,omitempty"`
}

// File is a shipped binary or folder.
type File struct {
	Hash string `json:"hash"`
	Size int64  `json:"size"`
}

// Write writes a snapshot file, and fills in what its manifest says of the ledger's size
// and of files. find returns the path of a shipped file, or blob.ErrNotFound.
func Write(w io.Writer, manifest Manifest, ledger []byte, hashes []string, find func(hash string) (string, error)) error {
	manifest.LedgerSize = int64(len(ledger))
	var paths []string
	for _, hash := range hashes {
		path, err := find(hash)
		if errors.Is(err, blob.ErrNotFound) {
			manifest.Missing = append(manifest.Missing, hash)
			continue
		} else if err != nil {
			return err
		}
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		paths, manifest.Files = append(paths, path), append(manifest.Files, File{hash, info.Size()})
	}
	line, err := json.Marshal(manifest)
	if err != nil {
		return err
	}
	sum := sha256.New()
	summed := io.MultiWriter(w, sum)
	if _, err := fmt.Fprintf(summed, firstLine+"%s\n", version, line); err != nil {
		return err
	} else if _, err := summed.Write(ledger); err != nil {
		return err
	}
	for i, path := range paths {
		if err := copyFile(summed, path, manifest.Files[i].Hash); err != nil {
			return err
		}
	}
	_, err = w.Write(sum.Sum(nil))
	return err
}

// copyFile checks the file as it goes, since a restore would refuse a damaged one when it is too late.
func copyFile(w io.Writer, path, hash string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	got, _, err := blob.Hash(io.TeeReader(file, w))
	if err == nil && got != hash {
		err = fmt.Errorf("the head's copy of a shipped file is damaged: remove %s, and save again", path)
	}
	return err
}

// Read checks a whole snapshot file, and returns its ledger. It passes each shipped file to
// keep, if that is set, before it has seen the checksum.
func Read(r io.Reader, keep func(hash string, content io.Reader) error) (manifest Manifest, ledger []byte, err error) {
	in, sum := bufio.NewReader(r), sha256.New()
	summed := io.TeeReader(in, sum)
	if manifest, err = readManifest(summed); err != nil {
		return manifest, nil, err
	}
	var state bytes.Buffer // It grows with what arrives, not with what the manifest claims.
	if _, err := io.CopyN(&state, summed, manifest.LedgerSize); err != nil {
		return manifest, nil, cutShort(err)
	}
	for _, file := range manifest.Files {
		if keep != nil {
			err = keep(file.Hash, io.LimitReader(summed, file.Size))
		} else {
			_, err = io.CopyN(io.Discard, summed, file.Size)
		}
		if err != nil {
			return manifest, nil, cutShort(err)
		}
	}
	stored, err := io.ReadAll(io.LimitReader(in, sha256.Size+1))
	switch {
	case err != nil:
		return manifest, nil, err
	case len(stored) < sha256.Size:
		return manifest, nil, cutShort(io.EOF)
	case !bytes.Equal(stored, sum.Sum(nil)):
		return manifest, nil, fmt.Errorf("%w: it fails its checksum", ErrUnreadable)
	}
	return manifest, state.Bytes(), nil
}

func readManifest(r io.Reader) (manifest Manifest, err error) {
	line, err := readLine(r, 64)
	if err != nil {
		return manifest, err
	}
	var format int
	if _, err := fmt.Sscanf(string(line), firstLine, &format); err != nil || format < 1 {
		return manifest, fmt.Errorf("%w: `muster snapshot save` did not write it", ErrUnreadable)
	} else if format > version {
		return manifest, fmt.Errorf("%w: a newer Muster wrote it: it has format %d, and this release reads up to %d; upgrade", ErrUnreadable, format, version)
	}
	if line, err = readLine(r, maxManifest); err != nil {
		return manifest, err
	} else if json.Unmarshal(line, &manifest) != nil || manifest.LedgerSize > maxLedger {
		return manifest, fmt.Errorf("%w: its manifest is damaged or cut short", ErrUnreadable)
	}
	return manifest, nil
}

// readLine takes nothing from r beyond the line. It returns what there is if r or the limit ends first.
func readLine(r io.Reader, limit int) (line []byte, err error) {
	for next := make([]byte, 1); len(line) < limit && next[0] != '\n'; line = append(line, next[0]) {
		if _, err := io.ReadFull(r, next); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	return line, nil
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: it is cut short", ErrUnreadable)
	}
	return err
}
