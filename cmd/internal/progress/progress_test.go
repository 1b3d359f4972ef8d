package progress

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

type recording struct {
	mu   sync.Mutex
	text string
}

func (r *recording) Write(data []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.text += string(data)
	return len(data), nil
}

// take returns what has been written since the last call, with | for each erasure.
func (r *recording) take() (text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	text, r.text = strings.ReplaceAll(r.text, erase, "|"), ""
	return text
}

// onScreen runs test with a display that has so many columns, and a false clock. after lets time pass, and returns what that has shown.
func onScreen(t *testing.T, columns int, test func(d *Display, after func(time.Duration) string)) {
	synctest.Test(t, func(*testing.T) {
		screen := &recording{}
		d := New("m", screen, screen)
		d.columns, d.stdout.onScreen = func() int { return columns }, columns > 0
		test(d, func(wait time.Duration) string {
			time.Sleep(wait)
			synctest.Wait()
			return screen.take()
		})
	})
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestLineIsRedrawnAndKeptOutOfOtherOutput(t *testing.T) {
	onScreen(t, 70, func(d *Display, after func(time.Duration) string) {
		task := d.Start("shipping\n\x1b[2J")
		task.Count(0, 0)
		equal(t, after(quiet-1), "")
		task.Count(3<<20, 2<<30)
		equal(t, after(1), `|m: shipping \u001b[2J (3.0 MiB of 2.0 GiB, 3.0 MiB/s, 1s)`)
		task.Say("ship")
		fmt.Fprint(d.Stdout(), "half a ")
		equal(t, after(quiet-beat), "|half a ")
		fmt.Fprint(d.Stdout(), "line\n")
		equal(t, after(beat), "line\n|m: ship (3.0 MiB of 2.0 GiB, 1.5 MiB/s, 2s)")
		task.Done()
		equal(t, after(time.Minute), "|")
	})
}

func TestReasonThatIsCutIsAlsoPrintedOnce(t *testing.T) {
	onScreen(t, 20, func(d *Display, after func(time.Duration) string) {
		defer d.Start("bundle 0 needs 8 GPUs").Done()
		equal(t, after(quiet+beat), "|m: bundle 0 needs 8 GPUs\nm: bundle 0 ... (1s)|m: bundle 0 ... (1s)")
	})
}

func TestPipeGetsFewPlainLines(t *testing.T) {
	onScreen(t, 0, func(d *Display, after func(time.Duration) string) {
		d.Start("brief").Done()
		task := d.Start("waits")
		equal(t, after(time.Hour), "m: waits\n")
		task.Done()

		task = d.Start("saving")
		defer task.Done()
		var shown string
		for i := range int64(120) {
			task.Count((i+1)<<20, 0)
			shown += after(time.Second)
		}
		if strings.Count(shown, "\n") != 8 || strings.Contains(shown, "|") || !strings.HasSuffix(shown, "m: saving (92.0 MiB, 1.0 MiB/s, 1m32s)\n") {
			t.Errorf("two minutes gave:\n%s", shown)
		}
	})
}

// A client reports from the goroutines that keep its lease.
func TestStalledReaderDoesNotHoldUpReports(t *testing.T) {
	reader, writer := io.Pipe()
	d := New("m", writer, writer)
	var writing sync.WaitGroup
	defer writing.Wait()
	defer reader.Close()
	writing.Go(func() { fmt.Fprintln(d.Stderr(), "a worker's line") })
	if _, err := reader.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	task := d.Start("no leader")
	task.Say("still none")
	task.Done()
}

func TestCutCountsColumns(t *testing.T) {
	for want, got := range map[string]string{"abcde": Cut("abcde", 5), "ab...": Cut("abcdef", 5), "训...": Cut("训练任务", 6), "..": Cut("abc", 2), "": Cut("a", 0)} {
		equal(t, got, want)
	}
}
