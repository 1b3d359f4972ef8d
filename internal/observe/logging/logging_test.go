package logging

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc/grpclog"
)

// written returns what a new logger at info level, and gRPC through it, write to standard error.
func written(t *testing.T, format, message string) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	stderr := os.Stderr
	os.Stderr = file
	logger, err := New("info", format)
	os.Stderr = stderr
	if err != nil {
		t.Fatal(err)
	}
	logger.Debug("hidden")
	grpclog.Warning("hidden")
	grpclog.Error(message)
	data, err := os.ReadFile(file.Name())
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestNewWritesBothFormats(t *testing.T) {
	if text := written(t, "text", "shown"); strings.Count(text, "\n") != 1 || !strings.HasSuffix(text, "ERROR\tgrpc\tshown\n") {
		t.Errorf("text: %q", text)
	}
	var line struct{ Level, Logger, Msg string }
	if text := written(t, "json", "shown"); json.Unmarshal([]byte(text), &line) != nil || line.Level != "error" || line.Logger != "grpc" || line.Msg != "shown" {
		t.Errorf("json: %q", text)
	}
}

func TestControlCharactersAreWrittenOut(t *testing.T) {
	for _, format := range []string{"text", "json"} {
		if text := written(t, format, "a\x1b[2J\u009b"); !strings.Contains(text, `a\u001b[2J\u009b`) {
			t.Errorf("%s: %q", format, text)
		}
	}
}

func TestNewNamesTheBadFlag(t *testing.T) {
	for flag, args := range map[string][2]string{"--log-level": {"loud", "text"}, "--log-format": {"info", "xml"}} {
		if _, err := New(args[0], args[1]); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("New(%q): %v", args, err)
		}
	}
}

func TestAtLeast(t *testing.T) {
	for level, want := range map[zapcore.Level]zapcore.Level{
		zap.DebugLevel: zap.DebugLevel, zap.InfoLevel: zap.WarnLevel, zap.ErrorLevel: zap.ErrorLevel,
	} {
		core, _ := observer.New(level)
		if got := AtLeast(zap.New(core), zap.WarnLevel).Level(); got != want {
			t.Errorf("a logger at %v became one at %v, want %v", level, got, want)
		}
	}
}

func TestBracketed(t *testing.T) {
	for line, want := range map[string]string{
		"[WARN]  memberlist: slow": "warn memberlist: slow",
		"[ERR] memberlist: failed": "error memberlist: failed",
		"[DEBUG] memberlist: ping": "debug memberlist: ping",
		"no tag at all":            "debug no tag at all",
	} {
		core, logs := observer.New(zap.DebugLevel)
		Bracketed(zap.New(core)).Print(line)
		if got := logs.All(); len(got) != 1 || got[0].Level.String()+" "+got[0].Message != want {
			t.Errorf("%q gave %v, want %q", line, got, want)
		}
	}
}
