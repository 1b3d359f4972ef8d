package logging

import (
	"bytes"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

// gated is a log that takes nothing until it is opened.
type gated struct {
	bytes.Buffer
	open chan struct{}
}

func (g *gated) Write(data []byte) (int, error) {
	<-g.open
	return g.Buffer.Write(data)
}

func TestLogThatBlocksCostsOneWaitAndSaysWhatItLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, fit, beyond = 1024, maxBacklog / 1024, 7
		out, lost := &gated{open: make(chan struct{})}, 0
		log := &backlog{out: out, lost: func(lines int) { lost += lines }}
		var want bytes.Buffer
		start := time.Now()
		for i := range 1 + fit + beyond {
			line := fmt.Sprintf("%*d\n", size-1, i)
			if fmt.Fprint(log, line); i <= fit {
				want.WriteString(line)
			}
		}
		if waited := time.Since(start); waited != patience {
			t.Errorf("the lines waited for %v, want %v", waited, patience)
		}

		close(out.open)
		synctest.Wait()
		fmt.Fprintln(log, "at once")
		if want.WriteString("at once\n"); out.String() != want.String() || lost != beyond {
			t.Errorf("%d bytes were written and %d lines lost, want %d and %d", out.Len(), lost, want.Len(), beyond)
		}
	})
}
