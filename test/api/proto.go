package main

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"

	"golang.org/x/tools/txtar"
)

// These rules hold the wire, and the names of messages and methods, which travel too. A message may move to another file.
const bufRules = `{"version": "v2", "breaking": {"use": ["PACKAGE"]}}`

// bufFoundBreaks is the exit code with which buf reports on the files, and not on itself.
const bufFoundBreaks = 100

var (
	protoComment = regexp.MustCompile(`(?m)[ \t]*//[^\n]*$`)
	blankLines   = regexp.MustCompile(`(?m)^\n`)
)

func protoRecord(buf string) record {
	return record{"api/proto.txt", describeProto, func(recorded, present []byte) ([]string, error) {
		return inFolders(recorded, present, func(recorded, present string) ([]byte, error) {
			out, err := output(buf, "breaking", present, "--against", recorded, "--config", bufRules)
			if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == bufFoundBreaks && len(out) > 0 {
				// The places are those of the copy, which has no comments.
				return regexp.MustCompile(`(?m)^.*?([^/\n]+):\d+:\d+:`).ReplaceAll(out, []byte("$1: ")), nil
			}
			return out, err
		})
	}}
}

func describeProto() ([]byte, error) {
	archive := txtar.Archive{Comment: []byte("The protobuf schema without its comments, for buf. `make api` writes it.\n\n")}
	schema := os.DirFS("proto")
	err := fs.WalkDir(schema, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".proto" {
			return err
		}
		text, err := fs.ReadFile(schema, name)
		archive.Files = append(archive.Files, txtar.File{Name: name, Data: blankLines.ReplaceAll(protoComment.ReplaceAll(text, nil), nil)})
		return err
	})
	return txtar.Format(&archive), err
}
