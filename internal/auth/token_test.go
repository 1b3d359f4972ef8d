package auth

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var tokenA, tokenB = strings.Repeat("a", 64), strings.Repeat("b", 64)

// isolate hides the user's own token, and returns a path where there is no file.
func isolate(t *testing.T) string {
	t.Helper()
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("MUSTER_TOKEN", "")
	t.Setenv("MUSTER_TOKEN_FILE", "")
	return filepath.Join(home, "token")
}

func TestFindToken(t *testing.T) {
	for name, c := range map[string]struct {
		env, file, want string
		err             error
		says            string
	}{
		"file":                   {file: tokenA + "\n", want: tokenA},
		"environment first":      {env: tokenB, file: tokenA, want: tokenB},
		"environment alone":      {env: " " + tokenB + "\n", want: tokenB},
		"file saved on Windows":  {file: "\ufeff" + tokenA + "\r\n", want: tokenA},
		"shortest":               {env: tokenA[:MinSecret], want: tokenA[:MinSecret]},
		"short in environment":   {env: tokenA[:MinSecret-1], file: tokenA, err: ErrWrongToken, says: "MUSTER_TOKEN has 31 characters"},
		"file with only a break": {file: "\n", err: ErrWrongToken, says: "token has 0 characters"},
		"none":                   {err: ErrNoToken, says: "set MUSTER_TOKEN"},
	} {
		t.Run(name, func(t *testing.T) {
			file := isolate(t)
			t.Setenv("MUSTER_TOKEN", c.env)
			if c.file != "" {
				if err := os.WriteFile(file, []byte(c.file), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			got, err := FindToken(file)
			if got != c.want || !errors.Is(err, c.err) || err != nil && !strings.Contains(err.Error(), c.says) {
				t.Errorf("FindToken = %q, %v; want %q, %v (%s)", got, err, c.want, c.err, c.says)
			}
		})
	}
}

func TestTokenFileOrder(t *testing.T) {
	home := filepath.Dir(isolate(t))
	if got, err := TokenFile(""); err != nil || !strings.HasPrefix(got, home) || !strings.HasSuffix(got, "/muster/token") {
		t.Errorf("by default: %q, %v", got, err)
	}
	t.Setenv("HOME", "")
	if _, err := TokenFile(""); !errors.Is(err, ErrNoToken) {
		t.Errorf("with no home: %v", err)
	}
	t.Setenv("MUSTER_TOKEN_FILE", "from-environment")
	for flag, want := range map[string]string{"": "from-environment", "from-flag": "from-flag"} {
		if got, err := TokenFile(flag); err != nil || got != want {
			t.Errorf("TokenFile(%q) = %q, %v", flag, got, err)
		}
	}
}

func TestMadeTokenIsForItsOwnerAlone(t *testing.T) {
	file := filepath.Join(isolate(t), "new", "token")
	made, err := MakeToken(file)
	if found, _ := FindToken(file); err != nil || len(made) != 64 || found != made {
		t.Fatalf("made %q, %v; found %q", made, err, found)
	}
	for path, want := range map[string]os.FileMode{file: 0o600, filepath.Dir(file): 0o700} {
		info, err := os.Stat(path)
		if err != nil {
			t.Fatal(err)
		}
		if got := info.Mode().Perm(); got != want {
			t.Errorf("%s has mode %v, want %v", path, got, want)
		}
	}
}

func TestRacingMakersAgree(t *testing.T) {
	file := isolate(t)
	t.Setenv("MUSTER_TOKEN", tokenB) // It overrides the file for FindToken only.
	tokens, errs := make([]string, 16), make([]error, 16)
	var makers sync.WaitGroup
	for i := range tokens {
		makers.Go(func() { tokens[i], errs[i] = MakeToken(file) })
	}
	makers.Wait()
	stored, _ := os.ReadFile(file)
	for i, token := range tokens {
		if errs[i] != nil || token+"\n" != string(stored) {
			t.Fatalf("maker %d got %q, %v; the file holds %q", i, token, errs[i], stored)
		}
	}
	if left, _ := os.ReadDir(filepath.Dir(file)); len(left) != 1 {
		t.Errorf("the folder holds %v", left)
	}
}
