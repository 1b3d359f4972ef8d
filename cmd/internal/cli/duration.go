package cli

import (
	"errors"
	"strconv"
	"time"
)

// Duration is the value of every flag that takes a length of time. It is not negative, and a bare number is in seconds.
type Duration time.Duration

// Type is the placeholder in a command's help.
func (d *Duration) Type() string { return "DURATION" }

// String is empty for 0, so that the help shows no such default.
func (d *Duration) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

// Set reads a flag's text.
func (d *Duration) Set(text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < 0 {
		return errors.New("write a time that is not negative, such as 30s, 10m or 2h")
	}
	*d = Duration(parsed)
	return nil
}
