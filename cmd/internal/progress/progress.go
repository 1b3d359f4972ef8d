// Package progress shows what a command waits for, or how far a transfer has got.
//
// On a terminal that is one line, which is drawn again and again, and erased at the end. Anywhere else
// it is a plain line for each change, ever less often. A task that ends within a second shows nothing.
package progress

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/internal/wording"
)

const (
	// quiet is how long a task lasts before it shows, and beat how often it is looked at from then on.
	quiet = time.Second
	beat  = 200 * time.Millisecond
	// The gap between a task's plain lines doubles, up to maxGap.
	maxGap = 30 * time.Second

	erase = "\r\x1b[K"
)

// A Display shows tasks on a command's standard error. It is safe for concurrent use.
type Display struct {
	prefix         string
	stdout, stderr stream
	// columns returns the room for a line that is redrawn, which is 0 if there can be none.
	columns func() int

	// screen is held, before mu, while writing. So a reader that has stalled does not hold up those who report.
	screen sync.Mutex

	mu    sync.Mutex
	tasks []*Task
	timer *time.Timer
	// drawn means that a line is there to erase, and showing that progress is being written.
	drawn, showing bool
}

// New returns a display whose lines begin with the command's name. Progress goes to stderr.
func New(name string, stdout, stderr io.Writer) *Display {
	d := &Display{prefix: name + ": ", columns: func() int { return columns(stdout, stderr) }}
	d.stdout, d.stderr = stream{display: d, to: stdout, onScreen: Width(stdout) > 0}, stream{display: d, to: stderr, onScreen: true}
	return d
}

// A Task is one wait or transfer. Call Done when it is over.
type Task struct {
	display *Display
	began   time.Time

	text         string
	bytes, total int64
	// counted is when bytes began to be counted.
	counted time.Time
	// said is the text and the bytes of the last plain line, and next the earliest time for another.
	said string
	next time.Time
	gap  time.Duration
}

// Start begins a task. One with no text shows nothing.
func (d *Display) Start(text string) *Task {
	t := &Task{display: d, began: time.Now(), text: oneLine(text), gap: quiet}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.tasks = append(d.tasks, t); d.timer == nil {
		d.timer = time.AfterFunc(quiet, d.tick)
	}
	return t
}

// Say replaces the task's text.
func (t *Task) Say(text string) {
	t.display.mu.Lock()
	defer t.display.mu.Unlock()
	t.text = oneLine(text)
}

// Count says how many bytes have been moved, of a total that is 0 if it is unknown.
func (t *Task) Count(bytes, total int64) {
	t.display.mu.Lock()
	defer t.display.mu.Unlock()
	if t.counted.IsZero() || bytes < t.bytes {
		t.counted = time.Now()
	}
	t.bytes, t.total = bytes, total
}

// Done ends the task, and takes it off the screen. It may be called again.
func (t *Task) Done() {
	d := t.display
	d.mu.Lock()
	d.tasks = slices.DeleteFunc(d.tasks, func(other *Task) bool { return other == t })
	if len(d.tasks) == 0 && d.timer != nil {
		d.timer.Stop()
		d.timer = nil
	}
	visible := d.drawn || d.showing
	d.mu.Unlock()
	if visible {
		d.screen.Lock()
		defer d.screen.Unlock()
		d.clear()
	}
}

func oneLine(text string) string { return wording.Printable(strings.Join(strings.Fields(text), " ")) }

func (d *Display) tick() {
	d.screen.Lock()
	defer d.screen.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	if text := d.frame(time.Now()); text != "" {
		d.showing = true
		d.mu.Unlock()
		_, _ = io.WriteString(d.stderr.to, text) // Progress is not worth failing for.
		d.mu.Lock()
		d.showing = false
	}
	if d.timer != nil {
		d.timer.Reset(beat)
	}
}

// frame returns what is to be written now, and takes it as written.
func (d *Display) frame(now time.Time) string {
	if d.stdout.open || d.stderr.open {
		return ""
	}
	room, lines, live := d.columns(), "", ""
	for _, t := range d.tasks {
		if t.text == "" || now.Sub(t.began) < quiet {
			continue
		}
		whole := true
		if room > 0 { // The newest task is often why the others wait.
			live, whole = fit(d.prefix+t.text, " ("+t.figures(now)+")", room)
		}
		// A reason is worth reading to its end, so one that was cut also gets a line that stays.
		if room == 0 || !whole && t.counted.IsZero() {
			lines += t.plain(now)
		}
	}
	wipe := d.drawn || live != ""
	if d.drawn = live != ""; wipe {
		return erase + lines + live
	}
	return lines
}

// plain returns a line about the task, if it has changed and one is due.
func (t *Task) plain(now time.Time) string {
	state, line := fmt.Sprintln(t.text, t.bytes), t.display.prefix+t.text
	if state == t.said || now.Before(t.next) {
		return ""
	}
	if !t.counted.IsZero() {
		line += " (" + t.figures(now) + ")"
	}
	t.said, t.next, t.gap = state, now.Add(t.gap), min(2*t.gap, maxGap)
	return line + "\n"
}

// clear needs the screen to be locked.
func (d *Display) clear() {
	d.mu.Lock()
	drawn := d.drawn
	d.drawn = false
	d.mu.Unlock()
	if drawn {
		_, _ = io.WriteString(d.stderr.to, erase)
	}
}

// Stdout returns the standard output. What goes through it is never mixed with progress.
func (d *Display) Stdout() io.Writer { return &d.stdout }

// Stderr is Stdout for the standard error. Its writes take turns.
func (d *Display) Stderr() io.Writer { return &d.stderr }

type stream struct {
	display  *Display
	to       io.Writer
	onScreen bool
	// open means that it is in the middle of a line. The display's mu guards it.
	open bool
}

func (s *stream) Write(data []byte) (int, error) {
	d := s.display
	if s.onScreen {
		d.screen.Lock()
		defer d.screen.Unlock()
		d.clear()
	}
	if len(data) > 0 {
		d.mu.Lock()
		s.open = data[len(data)-1] != '\n'
		d.mu.Unlock()
	}
	return s.to.Write(data)
}
