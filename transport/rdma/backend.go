package rdma

import (
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/muster/muster/transport/internal/core"
)

func newBackend(Options, bool, *zap.Logger) (core.Backend, error) {
	return nil, fmt.Errorf("rdma is not built yet: %w", errors.ErrUnsupported)
}
