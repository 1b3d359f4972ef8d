package auth

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ErrNoToken reports that neither the environment nor the token file has a token.
var ErrNoToken = errors.New("no cluster token")

// TokenFile returns where the token is kept: file if that is set, else
// MUSTER_TOKEN_FILE, else muster/token in the user's configuration folder.
func TokenFile(file string) (string, error) {
	if file != "" {
		return file, nil
	}
	if file := os.Getenv("MUSTER_TOKEN_FILE"); file != "" {
		return file, nil
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("%w, and no place for its file (%w): set MUSTER_TOKEN or MUSTER_TOKEN_FILE", ErrNoToken, err)
	}
	return filepath.Join(dir, "muster", "token"), nil
}

// FindToken returns MUSTER_TOKEN, or else what TokenFile(file) holds.
func FindToken(file string) (string, error) {
	if token := os.Getenv("MUSTER_TOKEN"); token != "" {
		return checkToken(token, "MUSTER_TOKEN")
	}
	file, err := TokenFile(file)
	if err != nil {
		return "", err
	}
	return readToken(file)
}

func readToken(file string) (string, error) {
	data, err := readShort(file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%w in %s: start a head on this machine, copy that file from the head's machine, or set MUSTER_TOKEN",
			ErrNoToken, file)
	} else if err != nil {
		return "", fmt.Errorf("read the cluster token: %w", err)
	}
	return checkToken(string(data), file)
}

// readShort spends little on a file that was named by mistake.
func readShort(file string) ([]byte, error) {
	const limit = 4 << 10
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of 4 KiB for a token; is it the right file?", file)
	}
	return data, err
}

// MakeToken writes a new token to file, for its owner's eyes alone. If another
// process has just done so, it returns that one's token.
func MakeToken(file string) (string, error) {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return "", err
	}
	// A node may be polling for the file, so it must appear whole.
	draft, err := os.CreateTemp(filepath.Dir(file), ".token")
	if err != nil {
		return "", err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(NewToken() + "\n")
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return "", err
	}
	if err := os.Link(draft.Name(), file); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return readToken(file)
}

// NewToken returns 64 random hex digits.
func NewToken() string {
	var secret [32]byte
	rand.Read(secret[:])
	return hex.EncodeToString(secret[:])
}

func checkToken(token, source string) (string, error) {
	token = strings.TrimSpace(strings.TrimPrefix(token, "\ufeff"))
	if len(token) < MinSecret {
		return "", fmt.Errorf("%w: the one in %s has %d characters and a token has at least %d; `openssl rand -hex 32` makes one",
			ErrWrongToken, source, len(token), MinSecret)
	}
	return token, nil
}
