// Package blob keeps shipped binaries and working folders as files named for the
// SHA-256 of their content: on heads, and as each node's cache.
package blob

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
)

// MaxSize is the size of the largest blob, in bytes.
const MaxSize = 2 << 30

// Errors that callers can match.
var (
	ErrBadHash  = errors.New("not a SHA-256 of 64 lower-case hex digits")
	ErrNotFound = errors.New("no such blob")
	ErrMismatch = errors.New("the content does not match its hash")
	ErrTooLarge = errors.New("larger than the limit of 2 GiB for a shipped binary or folder")
)

// Hash reads r to its end, and returns the name and size of that blob. It stops
// with [ErrTooLarge] past [MaxSize].
func Hash(r io.Reader) (hexSHA256 string, size int64, err error) {
	return hashUpTo(r, MaxSize)
}

func hashUpTo(r io.Reader, limit int64) (string, int64, error) {
	sum := sha256.New()
	size, err := io.CopyBuffer(sum, io.LimitReader(r, limit+1), make([]byte, 256<<10))
	if err != nil {
		return "", 0, err
	}
	if size > limit {
		return "", 0, ErrTooLarge
	}
	return hex.EncodeToString(sum.Sum(nil)), size, nil
}

// checkHash also makes a hash from a peer safe to use as a file's name.
func checkHash(hash string) error {
	if len(hash) != 2*sha256.Size || strings.Trim(hash, "0123456789abcdef") != "" {
		return fmt.Errorf("%.80q is %w", hash, ErrBadHash)
	}
	return nil
}
