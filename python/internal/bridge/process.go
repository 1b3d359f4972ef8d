package bridge

import (
	"os"

	"github.com/muster/muster/internal/release"
)

func init() {
	DefineQuick("process.version", func(*Call, struct{}) (any, error) { return release.Version, nil })
	DefineQuick("process.variables", func(*Call, struct{}) (any, error) { return os.Environ(), nil })
	DefineQuick("process.environment", setEnvironment)
}

// setEnvironment repeats Python's changes, since Go has a copy of the environment that the process started with. None unsets.
func setEnvironment(_ *Call, args struct{ Changes map[string]*string }) (any, error) {
	for name, value := range args.Changes {
		var err error
		if value == nil {
			err = os.Unsetenv(name)
		} else {
			err = os.Setenv(name, *value)
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}
