// Package logging builds the zap logger of a head or node, and routes the
// libraries' logs into it.
package logging

import (
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zapgrpc"
	"google.golang.org/grpc/grpclog"

	"github.com/muster/muster/internal/wording"
)

// New returns a logger that writes to standard error, as "text" or "json", and
// makes it gRPC's and the standard library's too. Call it before anything uses gRPC.
func New(level, format string) (*zap.Logger, error) {
	logger, err := Alone(level, format)
	if err != nil {
		return nil, err
	}
	// gRPC warns of every failed dial, which its callers here report better.
	grpclog.SetLoggerV2(zapgrpc.NewLogger(AtLeast(logger.Named("grpc"), zap.ErrorLevel)))
	zap.RedirectStdLog(logger)
	return logger, nil
}

// Alone is [New], but leaves the libraries' loggers as they are.
func Alone(level, format string) (*zap.Logger, error) {
	threshold, err := zapcore.ParseLevel(level)
	if err != nil {
		return nil, fmt.Errorf("--log-level is %q: use debug, info, warn or error", level)
	}
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime = zapcore.ISO8601TimeEncoder
	config.EncodeDuration = zapcore.StringDurationEncoder
	var encoder zapcore.Encoder
	switch format {
	case "json":
		encoder = zapcore.NewJSONEncoder(config)
	case "text":
		config.EncodeLevel = zapcore.CapitalLevelEncoder
		encoder = zapcore.NewConsoleEncoder(config)
	default:
		return nil, fmt.Errorf("--log-format is %q: use text or json", format)
	}
	out := &backlog{out: wording.PrintableWriter(os.Stderr)}
	core := zapcore.NewCore(encoder, zapcore.Lock(out), threshold)
	out.lost = func(lines int) {
		zap.New(core).Error("lines were dropped, since standard error took none for a while", zap.Int("lines", lines))
	}
	return zap.New(zapcore.NewSamplerWithOptions(core, time.Second, 100, 100)), nil
}

// AtLeast drops what a talkative library logs below level, unless logger is at debug level.
func AtLeast(logger *zap.Logger, level zapcore.Level) *zap.Logger {
	if now := logger.Level(); now == zap.DebugLevel || now >= level {
		return logger
	}
	return logger.WithOptions(zap.IncreaseLevel(level))
}

// Bracketed adapts logger to a library that writes "[WARN] name: text" lines.
func Bracketed(logger *zap.Logger) *log.Logger { return log.New(bracketed{logger}, "", 0) }

type bracketed struct{ *zap.Logger }

var bracketedLevels = map[string]zapcore.Level{
	"[DEBUG]": zap.DebugLevel, "[INFO]": zap.InfoLevel, "[WARN]": zap.WarnLevel, "[ERR]": zap.ErrorLevel, "[ERROR]": zap.ErrorLevel,
}

func (b bracketed) Write(line []byte) (int, error) {
	tag, text, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
	level, known := bracketedLevels[tag]
	if !known {
		level, text = zap.DebugLevel, string(line)
	}
	b.Log(level, strings.TrimSpace(text))
	return len(line), nil
}
