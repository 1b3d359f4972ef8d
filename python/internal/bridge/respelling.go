package bridge

import "strings"

// A Respelling has the advice in Go's errors name Python's arguments.
type Respelling struct{ words *strings.Replacer }

// NewRespelling takes pairs of Go's words and Python's.
func NewRespelling(pairs ...string) Respelling { return Respelling{strings.NewReplacer(pairs...)} }

// Of returns an error that is err in all but its text. It leaves nil as it is.
func (r Respelling) Of(err error) error {
	if err == nil {
		return nil
	}
	return respelt{err, r.words.Replace(err.Error())}
}

type respelt struct {
	err  error
	text string
}

func (e respelt) Error() string { return e.text }
func (e respelt) Unwrap() error { return e.err }
