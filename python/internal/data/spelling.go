package data

import "github.com/muster/muster/python/internal/bridge"

var respelt = bridge.NewRespelling(
	"use Rewind", "pass rewind=True", "which InPlace does", "which in_place=True does", "another Stage", "another stage", "let a Stage", "let a stage",
	"has given up its tensors; call Attach", "has no tensors; call attach",
	`link: bad address "": want host:port, or [host]:port for IPv6`, "its endpoint does not listen; open it with listen=",
)
