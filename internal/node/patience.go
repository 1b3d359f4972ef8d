package node

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/timing"
)

// patience spaces out the attempts at something that keeps failing, and says why without flooding the log.
type patience struct {
	log     *zap.Logger
	message string
	pause   time.Duration
	said    string
	saidAt  time.Time
}

func newPatience(log *zap.Logger, message string) *patience {
	return &patience{log: log, message: message}
}

func (p *patience) reset() { p.pause, p.said = 0, "" }

// wait pauses after a failure, and reports false if ctx ended first.
func (p *patience) wait(ctx context.Context, why error) bool {
	if ctx.Err() == nil {
		p.say(why)
	}
	p.pause = min(max(2*p.pause, 10*time.Millisecond), longestPause)
	return timing.Pause(ctx, p.pause)
}

func (p *patience) say(why error) {
	if why.Error() != p.said || time.Since(p.saidAt) > 30*time.Second {
		p.log.Warn(p.message, zap.Error(why))
		p.said, p.saidAt = why.Error(), time.Now()
	}
}
