package nccl

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/muster/muster/transport/nccl/internal/library"
)

// LibraryVariable is the environment variable that stands in for [Options.Library].
const LibraryVariable = "MUSTER_NCCL_LIBRARY"

// Errors of forming a group, to be matched with [errors.Is].
var (
	// ErrVersion reports ranks with different versions of NCCL, which cannot work together.
	ErrVersion = errors.New("ranks have different versions of NCCL")
	// ErrSharedGPU reports two ranks on one GPU, which NCCL refuses.
	ErrSharedGPU = errors.New("ranks share a GPU")
)

// Options are one rank's. The zero value uses GPU 0 and the system's library.
type Options struct {
	// GPU is the CUDA index of this rank's GPU, such as new(1). Nil stands for GPU 0, and in a worker for its own.
	GPU *int
	// Library is the path of libnccl.so.2. The default is $MUSTER_NCCL_LIBRARY, and then
	// the one that the dynamic linker finds. Beside a torch rank, name the one that torch uses.
	Library string
	// Env holds NCCL_ variables to set for the whole process before the library loads. NCCL
	// reads each only once, so it is an error to ask for another value after that.
	Env map[string]string
	// Unchecked saves two rounds on the host in each call, and all ranks must set it alike.
	// Ranks that disagree then hang until a context ends, or get wrong results, as with
	// plain NCCL. They must also close the group within five seconds of each other.
	Unchecked bool
}

func (o Options) gpu() int { return *cmp.Or(o.GPU, new(0)) }

// Version loads the library, and returns its version, such as "2.28.9". It needs no GPU.
func Version(options Options) (string, error) {
	lib, err := options.load()
	if err != nil {
		return "", err
	}
	return lib.Version().String(), nil
}

// libraries are those that this process has loaded, by path.
var libraries = struct {
	sync.Mutex
	loaded map[string]library.Library
}{loaded: map[string]library.Library{}}

func (o Options) load() (library.Library, error) {
	libraries.Lock()
	defer libraries.Unlock()
	if err := o.setEnv(len(libraries.loaded) > 0); err != nil {
		return nil, err
	}
	path := cmp.Or(o.Library, os.Getenv(LibraryVariable), "libnccl.so.2")
	if lib := libraries.loaded[path]; lib != nil {
		return lib, nil
	}
	lib, err := library.Load(path)
	if err != nil {
		return nil, fmt.Errorf("load NCCL: %w; set %s to the path of libnccl.so.2, of version 2.14 or later", err, LibraryVariable)
	}
	libraries.loaded[path] = lib
	return lib, nil
}

func (o Options) setEnv(tooLate bool) error {
	const blocking = "NCCL_COMM_BLOCKING"
	if value := cmp.Or(o.Env[blocking], os.Getenv(blocking)); value != "" && value != "0" {
		return fmt.Errorf("%s=%s would make NCCL's calls impossible to abort; unset it", blocking, value)
	}
	names := slices.Sorted(maps.Keys(o.Env))
	for _, name := range names {
		switch now := os.Getenv(name); {
		case !strings.HasPrefix(name, "NCCL_"):
			return fmt.Errorf("%q in Options.Env is not one of NCCL's variables", name)
		case tooLate && now != o.Env[name]:
			return fmt.Errorf("cannot set %s=%s, since this process has loaded NCCL with it as %q; set it before the first group", name, o.Env[name], now)
		}
	}
	if tooLate {
		return nil // NCCL's threads may be reading the environment.
	}
	for _, name := range names {
		if err := os.Setenv(name, o.Env[name]); err != nil {
			return fmt.Errorf("set %s: %w", name, err)
		}
	}
	return nil
}
