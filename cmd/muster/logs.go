package main

import (
	"context"
	"io"
	"iter"

	"github.com/muster/muster/client"
)

// logged is a job or a group.
type logged interface {
	Logs(context.Context) iter.Seq2[client.Line, error]
	FollowLogs(context.Context) iter.Seq2[client.Line, error]
}

// printLogs writes both streams of every worker to standard output.
func (a *app) printLogs(ctx context.Context, source logged, follow bool) error {
	lines := source.Logs
	if follow {
		lines = source.FollowLogs
	}
	out := &lineWriter{write: a.writeOut}
	return copyLines(lines(ctx), out, out)
}

// writeOut passes a worker's output on as it is, with its colours and progress bars.
func (a *app) writeOut(text string) error {
	_, err := io.WriteString(a.display().Stdout(), text)
	return err
}

func copyLines(lines iter.Seq2[client.Line, error], stdout, stderr *lineWriter) error {
	defer stdout.endLine()
	defer stderr.endLine()
	for line, err := range lines {
		if err == nil && line.Stderr {
			err = stderr.add(line)
		} else if err == nil {
			err = stdout.add(line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lineWriter puts each line behind its label. It joins the pieces of a very long line, unless another worker's comes between them.
type lineWriter struct {
	write func(string) error
	// relabel, if set, gives a line's label.
	relabel func(client.Line) string
	// open is the stream whose line is unfinished.
	open *client.Line
}

func (w *lineWriter) add(line client.Line) error {
	if w.relabel != nil {
		line.Label = w.relabel(line)
	}
	stream := line
	stream.Text, stream.Partial = "", false
	text := line.Text
	if w.open == nil || *w.open != stream {
		text = when(w.open != nil, "\n") + line.String()
	}
	if w.open = nil; line.Partial {
		w.open = &stream
	}
	return w.write(text + when(!line.Partial, "\n"))
}

func (w *lineWriter) endLine() {
	if w.open != nil {
		w.open = nil
		_ = w.write("\n") // The log has been cut short, which is the error to report.
	}
}
