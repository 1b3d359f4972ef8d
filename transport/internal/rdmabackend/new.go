// Package rdmabackend lets transport/auto build the back end of transport/rdma,
// which does not export it. The code cannot live here, since only that package
// may import its binding of libibverbs.
package rdmabackend

import (
	"go.uber.org/zap"

	"github.com/muster/muster/transport/internal/core"
)

// New is set when transport/rdma is imported, and takes an rdma.Options. Automatic
// says that nobody asked for rdma by name, so that it declines where it would serve
// badly. The log may be nil.
//
// An error that matches [errors.ErrUnsupported] says why this machine cannot use
// rdma. Any other is a mistake in the options or the environment.
var New func(options any, automatic bool, log *zap.Logger) (core.Backend, error)
