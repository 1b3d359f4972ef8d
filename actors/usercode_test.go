package actors

import (
	"context"
	"runtime"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

func TestAWorkerEndsWhereverItsCodeExitsTheGoroutine(t *testing.T) {
	for _, exitsIn := range []string{"Construct", "Close"} {
		system := link.NewSystem(zap.NewNop(), timing.DefaultLink)
		ctx, stop := context.WithCancel(t.Context())
		var ran []string
		code := func(name string) {
			if ran = append(ran, name); name == exitsIn {
				runtime.Goexit()
			}
		}
		err := RunWorker(ctx, system, contract.WorkerConfig{
			ID:        &pb.WorkerId{},
			Construct: func(context.Context) error { code("Construct"); return nil },
			Close:     func() error { code("Close"); return nil },
			Ready:     func() error { stop(); return nil },
		})
		if err == nil || !strings.Contains(err.Error(), "Goexit") || strings.Join(ran, " ") != "Construct Close" {
			t.Errorf("an exit in %s gave %v, after %v", exitsIn, err, ran)
		}
		stop()
		system.Close()
	}
}
