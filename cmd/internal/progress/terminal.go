package progress

import (
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
	"golang.org/x/text/width"
)

// margin leaves room for the echo of Ctrl-C. A line that wraps cannot be erased.
const margin = 3

// Width returns the columns of the terminal that w is, or 0 if it is none.
func Width(w io.Writer) (columns int) {
	control(w, func(fd int) {
		if window, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); err == nil {
			if columns = int(window.Col); columns == 0 { // As on a serial line.
				columns = 80
			}
		}
	})
	return columns
}

func control(w io.Writer, use func(fd int)) {
	if file, ok := w.(*os.File); ok {
		if conn, err := file.SyscallConn(); err == nil {
			_ = conn.Control(func(fd uintptr) { use(int(fd)) }) // A closed file is no terminal.
		}
	}
}

// columns is 0 unless the command has a terminal to itself. In the background it shares
// it with the shell, and in a pipeline with a program that may print the command's output there.
func columns(stdout, stderr io.Writer) int {
	shared := false
	control(stderr, func(fd int) {
		foreground, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
		shared = err == nil && foreground != unix.Getpgrp()
	})
	if file, ok := stdout.(*os.File); ok {
		info, err := file.Stat()
		shared = shared || err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0
	}
	if shared || os.Getenv("TERM") == "dumb" {
		return 0
	}
	return max(0, Width(stderr)-margin)
}

// fit returns text and then figures within room, and whether all of it is there.
func fit(text, figures string, room int) (line string, whole bool) {
	line = Cut(Cut(text, max(room-len(figures), room/3))+figures, room)
	return line, line == text+figures
}

// Cut shortens one line of printable text to so many columns, with dots in place of the rest.
func Cut(text string, columns int) string {
	dots := "..."[:max(0, min(3, columns))]
	used, end := 0, 0
	for i, r := range text {
		if used <= columns-len(dots) {
			end = i
		}
		used++
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			used++
		}
		if used > columns {
			return text[:end] + dots
		}
	}
	return text
}
