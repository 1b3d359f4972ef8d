package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/tools/txtar"
)

// output runs a command, and returns what it prints. The error has its complaints.
func output(name string, args ...string) ([]byte, error) {
	var complaints bytes.Buffer
	command := exec.Command(name, args...)
	command.Stderr = &complaints
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", command, err, complaints.Bytes())
	}
	return out, err
}

func lines(text []byte) []string {
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// inFolders unpacks two archives for a tool that compares folders, and returns the lines that it prints.
func inFolders(recorded, present []byte, compare func(recorded, present string) ([]byte, error)) ([]string, error) {
	work, err := os.MkdirTemp("", "muster-api")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(work)
	before, after := filepath.Join(work, "recorded"), filepath.Join(work, "present")
	if err := errors.Join(unpack(recorded, before), unpack(present, after)); err != nil {
		return nil, err
	}
	out, err := compare(before, after)
	return lines(out), err
}

func unpack(archive []byte, folder string) error {
	files, err := txtar.FS(txtar.Parse(archive))
	if err != nil {
		return err
	}
	return os.CopyFS(folder, files)
}
