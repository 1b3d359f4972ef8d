package head

import (
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// raftLogger routes raft's log into zap.
func raftLogger(log *zap.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(zapSink{log.Named("raft")})
	return logger
}

type zapSink struct{ *zap.Logger }

var zapLevels = map[hclog.Level]zapcore.Level{hclog.Info: zap.InfoLevel, hclog.Warn: zap.WarnLevel, hclog.Error: zap.ErrorLevel}

// isRoutine knows the alarms that raft raises at every start and every stop.
func isRoutine(message string, pairs []any) bool {
	if len(pairs) < 2 {
		return false
	}
	err, _ := pairs[1].(error)
	return message == "failed to accept connection" && errors.Is(err, net.ErrClosed) ||
		message == "heartbeat timeout reached, starting election" && fmt.Sprint(pairs[1]) == "" // There was no leader to lose.
}

func (s zapSink) Accept(_ string, level hclog.Level, message string, pairs ...any) {
	at, known := zapLevels[level]
	if !known {
		at = zap.DebugLevel
	}
	if isRoutine(message, pairs) {
		at = zap.DebugLevel
	}
	entry := s.Check(at, message)
	if entry == nil {
		return
	}
	var fields []zap.Field
	for ; len(pairs) >= 2; pairs = pairs[2:] {
		value := fmt.Sprint(pairs[1])
		if format, ok := pairs[1].(hclog.Format); ok && len(format) > 0 {
			value = fmt.Sprintf(fmt.Sprint(format[0]), format[1:]...)
		}
		fields = append(fields, zap.String(fmt.Sprint(pairs[0]), value))
	}
	entry.Write(fields...)
}
