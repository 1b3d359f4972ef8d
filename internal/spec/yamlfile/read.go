package yamlfile

import (
	"io"
	"os"
)

// ReadFile returns a file's contents up to a byte over MaxSize, which is enough for Parse to refuse a larger one.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, MaxSize+1))
}
