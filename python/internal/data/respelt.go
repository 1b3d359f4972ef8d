package data

import "strings"

// respelt is an error whose advice names Python's arguments.
type respelt struct{ error }

var spellings = strings.NewReplacer(
	"use Rewind", "pass rewind=True", "which InPlace does", "which in_place=True does", "another Stage", "another stage", "let a Stage", "let a stage",
	"has given up its tensors; call Attach", "has no tensors; call attach",
	`link: bad address "": want host:port, or [host]:port for IPv6`, "its endpoint does not listen; open it with listen=",
)

func (e respelt) Error() string { return spellings.Replace(e.error.Error()) }
func (e respelt) Unwrap() error { return e.error }
