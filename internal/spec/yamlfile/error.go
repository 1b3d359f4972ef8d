package yamlfile

import (
	"errors"
	"fmt"
	"slices"
)

// ErrInvalid matches every error that this package makes.
var ErrInvalid = errors.New("invalid input")

// ErrEmpty matches the error for a file that has no document.
var ErrEmpty = Invalidf("the file is empty")

// fault is a mistake in the input. Its path holds the keys (strings) and list
// positions (ints) that lead to the value at fault.
type fault struct {
	message string
	path    []any
}

func (f *fault) Error() string        { return f.message }
func (f *fault) Is(target error) bool { return target == ErrInvalid }

// Invalidf returns an error that matches ErrInvalid.
func Invalidf(format string, args ...any) error {
	return &fault{message: fmt.Sprintf(format, args...)}
}

// At records that err is about the value at path, for Value.Locate. Calls nest,
// the outermost giving the first steps. At returns nil if err is nil.
func At(err error, path ...any) error {
	return In("", err, path...)
}

// In is like At, and also puts a subject such as "bundle 3" before the message.
func In(subject string, err error, path ...any) error {
	if err == nil {
		return nil
	}
	message := err.Error()
	if subject != "" {
		message = subject + ": " + message
	}
	return &fault{message: message, path: slices.Concat(path, pathOf(err))}
}

func pathOf(err error) []any {
	if f, ok := errors.AsType[*fault](err); ok {
		return f.path
	}
	return nil
}

func errorAt(file string, line int, format string, args ...any) error {
	return Invalidf("%s:%d: %s", file, line, fmt.Sprintf(format, args...))
}

// Quote quotes a user's text for a message, cut short if it is long.
func Quote(text string) string {
	const most = 60
	if len(text) > most {
		return fmt.Sprintf("%.*q...", most, text)
	}
	return fmt.Sprintf("%q", text)
}
