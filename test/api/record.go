package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// A record is a file of text that describes one part of the surface.
type record struct {
	path string
	// describe returns what the file would hold for today's source.
	describe func() ([]byte, error)
	// breaks lists what works with the first text, and not with the second.
	breaks func(recorded, present []byte) ([]string, error)
}

// A verdict is how today's source stands to a record.
type verdict struct {
	present []byte
	current bool
	// broken is nil if all that is recorded still works.
	broken error
}

func (r record) judge() (verdict, error) {
	present, err := r.describe()
	if err != nil {
		return verdict{}, fmt.Errorf("cannot describe the source for %s: %w", r.path, err)
	}
	v := verdict{present: present}
	recorded, err := os.ReadFile(r.path)
	if errors.Is(err, fs.ErrNotExist) {
		recorded, v.broken = present, fmt.Errorf("%s is gone, so nothing can be compared with it", r.path)
	} else if err != nil {
		return v, err
	}
	v.current = bytes.Equal(recorded, present)
	// Equal texts are compared too, which shows at once if a newer tool cannot read the record.
	breaks, err := r.breaks(recorded, present)
	if err != nil {
		return v, fmt.Errorf("cannot compare the source with %s: %w", r.path, err)
	} else if len(breaks) > 0 {
		v.broken = fmt.Errorf("this breaks %s:\n\t%s", r.path, strings.Join(breaks, "\n\t"))
	}
	return v, nil
}

var errBreak = errors.New("what is recorded must keep working: put it back, and add the new beside it (see CONTRIBUTING.md)")

// check fails on a break, and on an addition that is not yet recorded.
func check(records []record) error {
	var problems []error
	var advice error
	for _, r := range records {
		switch v, err := r.judge(); {
		case err != nil:
			problems = append(problems, err)
		case v.broken != nil:
			problems, advice = append(problems, v.broken), errBreak
		case !v.current:
			problems = append(problems, fmt.Errorf("%s is out of date, though nothing in it is broken: run make api", r.path))
		}
	}
	return errors.Join(append(problems, advice)...)
}

// rewrite writes all of the records, or none.
func rewrite(records []record, force bool) error {
	var broken error
	texts := map[string][]byte{}
	for _, r := range records {
		v, err := r.judge()
		if err != nil {
			return err
		}
		texts[r.path], broken = v.present, errors.Join(broken, v.broken)
	}
	if broken != nil && !force {
		return errors.Join(broken, errBreak, errors.New("no record was written; RECORD_BREAKS=1 writes them all the same"))
	} else if broken != nil {
		fmt.Println(broken)
	}
	for path, text := range texts {
		if err := os.WriteFile(path, text, 0o644); err != nil {
			return err
		}
	}
	return nil
}
