package reaper

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// defaultPath is searched when the worker's environment has no PATH.
const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// refusal says why a program cannot start, and matches the system's own error
// without repeating its words, which often mislead.
type refusal struct {
	reason string
	cause  error
}

func (r *refusal) Error() string { return r.reason }
func (r *refusal) Unwrap() error { return r.cause }

func refuse(cause error, format string, args ...any) error {
	return &refusal{fmt.Sprintf(format, args...), cause}
}

// resolve checks a command's folder and finds its program.
func resolve(c Command) (launch, error) {
	if slices.ContainsFunc(slices.Concat(c.Args, c.Env), func(s string) bool { return strings.Contains(s, "\x00") }) {
		return launch{}, errors.New("an argument or environment variable holds a NUL byte")
	}
	dir, err := workingFolder(c.Dir)
	if err != nil {
		return launch{}, err
	}
	path, err := findProgram(c.Args[0], dir, c.Env)
	return launch{Path: path, Dir: dir, Args: c.Args, Env: slices.Clone(c.Env)}, err
}

func workingFolder(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", fmt.Errorf("find the working folder: %w", err)
	}
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return "", refuse(err, "the working folder %s does not exist", dir)
	case err == nil && !info.IsDir():
		return "", refuse(syscall.ENOTDIR, "the working folder %s is a file", dir)
	}
	if err := unix.Access(dir, unix.X_OK); err != nil {
		return "", fmt.Errorf("enter the working folder %s: %w", dir, err)
	}
	return dir, nil
}

// findProgram does what a shell in dir would do, where exec.LookPath would use
// the caller's own PATH and folder.
func findProgram(name, dir string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		path := within(dir, name)
		return path, checkProgram(path)
	}
	search := defaultPath
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			search = value
		}
	}
	var nearMiss error
	for folder := range strings.SplitSeq(search, ":") {
		path := within(within(dir, folder), name)
		err := checkProgram(path)
		if err == nil {
			return path, nil
		}
		if _, missing := os.Stat(path); missing == nil && nearMiss == nil {
			nearMiss = err
		}
	}
	switch info, err := os.Stat(within(dir, name)); {
	case nearMiss != nil:
		return "", nearMiss
	case err == nil && !info.IsDir():
		return "", refuse(fs.ErrNotExist, "not found in PATH; for the file in the working folder, write ./%s", name)
	case strings.Contains(name, " "):
		return "", refuse(fs.ErrNotExist, "not found in PATH; give the program and each argument separately, or use sh -c")
	}
	return "", refuse(fs.ErrNotExist, "not found in PATH (%s); install it on the node, or give its full path", search)
}

// within is filepath.Join for a relative name, but leaves ".." to the kernel,
// which follows links first.
func within(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return strings.TrimSuffix(dir, "/") + "/" + strings.TrimPrefix(name, "./")
}

func checkProgram(path string) error {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		if target, notLink := os.Readlink(path); notLink == nil {
			return refuse(err, "%s is a link to %s, which is not found", path, target)
		}
		return refuse(err, "%s is not found", path)
	case err != nil:
		return err
	case info.IsDir():
		return refuse(syscall.EISDIR, "%s is a folder, not a program", path)
	case !info.Mode().IsRegular():
		return refuse(fs.ErrPermission, "%s is not a regular file", path)
	case info.Mode()&0o111 == 0:
		return refuse(fs.ErrPermission, "%s is not executable; run chmod +x on it, or name its interpreter first", path)
	}
	if err := unix.Access(path, unix.X_OK); err != nil {
		return refuse(err, "%s is not executable by this user, or its file system is mounted noexec", path)
	}
	return nil
}

// explain says why exec failed on a program that passed checkProgram.
func explain(path string, errno syscall.Errno) error {
	head := readHead(path)
	line, _, _ := strings.Cut(head, "\n")
	shebang, isScript := strings.CutPrefix(line, "#!")
	interpreter, _, _ := strings.Cut(strings.TrimLeft(strings.ReplaceAll(shebang, "\t", " "), " "), " ")
	here, target := runtime.GOOS+"/"+runtime.GOARCH, platformOf(head)

	switch {
	case errno == syscall.ETXTBSY:
		return refuse(errno, "%s is still open for writing", path)
	case errno == syscall.E2BIG:
		return refuse(errno, "its arguments and environment are too long for the system; pass large values in a file")
	case errno != syscall.ENOENT && errno != syscall.ENOEXEC && errno != syscall.EACCES:
	case isScript && strings.HasSuffix(interpreter, "\r"):
		return refuse(errno, "the #! line of %s ends in a carriage return; save the file with Unix line endings", path)
	case isScript && errno == syscall.ENOENT:
		return refuse(errno, "the interpreter %q in the #! line of %s is not found", interpreter, path)
	case isScript:
		return refuse(errno, "the interpreter %q in the #! line of %s cannot be run: %v", interpreter, path, errno)
	case target != "" && target != here:
		return refuse(errno, "%s is built for %s, and this machine is %s; build it for that", path, target, here)
	case target != "" && errno == syscall.ENOENT:
		return refuse(errno, "the dynamic loader of %s is not found; link it statically, or with this machine's C library", path)
	case target == "" && errno == syscall.ENOEXEC:
		return refuse(errno, "%s is not a binary and does not start with #!; add that line, or name its interpreter first", path)
	}
	return fmt.Errorf("execute %s: %w", path, errno)
}

// readHead returns as much of a program as the kernel looks at, if it can be read.
func readHead(path string) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, 256))
	return string(head)
}

// elfMachines holds Go's names for the e_machine values of ELF.
var elfMachines = map[uint16]string{
	3: "386", 21: "ppc64le", 40: "arm", 62: "amd64", 183: "arm64", 243: "riscv64", 258: "loong64",
}

// platformOf names the platform of a binary, or returns "" for any other file.
func platformOf(head string) string {
	switch {
	case strings.HasPrefix(head, "\xcf\xfa\xed\xfe"), strings.HasPrefix(head, "\xca\xfe\xba\xbe"):
		return "macOS"
	case strings.HasPrefix(head, "MZ"):
		return "Windows"
	case strings.HasPrefix(head, "\x7fELF") && len(head) >= 20:
		if arch, ok := elfMachines[binary.LittleEndian.Uint16([]byte(head[18:20]))]; ok {
			return "linux/" + arch
		}
		return "another processor"
	}
	return ""
}
