package joblog

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string, limit int64) *Log {
	t.Helper()
	l, err := Open(dir, limit)
	must(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func readAll(t *testing.T, l *Log, cursor int64) (texts []string, next, dropped int64) {
	t.Helper()
	for {
		lines, next, skipped, err := l.Read(cursor, 4096)
		must(t, err)
		cursor, dropped = next, dropped+skipped
		if len(lines) == 0 {
			return texts, cursor, dropped
		}
		for _, line := range lines {
			texts = append(texts, string(line.Text))
		}
	}
}

func wantTexts(t *testing.T, l *Log, cursor int64, want ...string) {
	t.Helper()
	if got, _, _ := readAll(t, l, cursor); !slices.Equal(got, want) {
		t.Errorf("the log holds %q, want %q", got, want)
	}
}

func TestLinesKeepTheirOriginAndBytes(t *testing.T) {
	l := open(t, t.TempDir(), 1<<20)
	from := Line{Group: "grpo", Role: "rollout", Instance: 3, Rank: -1, Generation: math.MaxUint64, Stderr: true}
	w := l.Writer(from)
	long := strings.Repeat("\x00\xff", maxText/2)
	fmt.Fprint(w, long+"end")
	must(t, w.Close())
	must(t, l.Close())

	first, second := from, from
	first.Text, first.Partial, second.Text = []byte(long), true, []byte("end")
	if got, _, _, err := l.Read(0, math.MaxInt); err != nil || !reflect.DeepEqual(got, []Line{first, second}) {
		t.Errorf("read %d lines, %v; want the two pieces as written", len(got), err)
	}
}

// Logs outlive upgrades, so these bytes must stay readable.
func TestFormatOne(t *testing.T) {
	dir := t.TempDir()
	fmt.Fprintln(open(t, dir, 1<<20).Writer(Line{Group: "g", Role: "r", Instance: 1, Rank: 2, Generation: 3, Stderr: true}), "hi")
	got, err := os.ReadFile(filepath.Join(dir, "0000000000000000000.log"))
	must(t, err)
	if want := "muster job log 1\n\x0a\x00\x00\x00\xd6\x38\x22\x5d\x01\x01\x02\x03\x01g\x01rhi"; string(got) != want {
		t.Errorf("stored %q, want %q", got, want)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(segment{}.path(dir), []byte("muster job log 2\nanything"), 0o600))
	if _, err := Open(dir, 1<<20); err == nil || !strings.Contains(err.Error(), "newer format") {
		t.Errorf("error = %v", err)
	}
}

func TestReadKeepsToMaxBytesButAlwaysAdvances(t *testing.T) {
	l := open(t, t.TempDir(), 1<<20)
	fmt.Fprint(l.Writer(Line{}), strings.Repeat("123456\n", 10)) // Records of 20 bytes.
	for maxBytes, want := range map[int]int{-1: 1, 0: 1, 19: 1, 59: 2, 60: 3, 1000: 10} {
		if lines, next, _, err := l.Read(0, maxBytes); err != nil || len(lines) != want || next != int64(20*want) {
			t.Errorf("Read(0, %d) = %d lines, next %d, %v; want %d lines", maxBytes, len(lines), next, err, want)
		}
	}
	for _, cursor := range []int64{7, 200, math.MaxInt64} {
		if lines, next, _, err := l.Read(cursor, 1000); err != nil || len(lines) != 0 || next != 200 {
			t.Errorf("Read(%d) = %d lines, next %d, %v; want the end", cursor, len(lines), next, err)
		}
	}
	if _, _, _, err := l.Read(-1, 1000); err == nil {
		t.Error("a negative cursor was accepted")
	}
}

func TestRotationBoundsTheDiskAndCountsWhatWasMissed(t *testing.T) {
	const limit, total = 8000, 3000
	dir := t.TempDir()
	var text bytes.Buffer
	for i := range total {
		fmt.Fprintf(&text, "%06d\n", i) // Records of 20 bytes.
	}
	first := open(t, dir, limit)
	fmt.Fprint(first.Writer(Line{}), text.String()) // One Write, far over the limit.
	must(t, first.Close())

	texts, next, dropped := readAll(t, open(t, dir, limit), 0)
	if kept := len(texts); kept*20 > limit || kept*20 < limit/2 || dropped != int64(total-kept)*20 || next != total*20 {
		t.Fatalf("kept %d lines, dropped %d bytes, ended at %d", kept, dropped, next)
	}
	if !strings.HasSuffix(text.String(), strings.Join(texts, "\n")+"\n") {
		t.Error("what was kept is not the end of what was written")
	}
}

func TestReopeningDropsATornRecord(t *testing.T) {
	whole := appendRecord(appendRecord([]byte(fileHeader), Line{Text: []byte("one")}), Line{Text: []byte("two")})
	second := len(whole) - len(appendRecord(nil, Line{Text: []byte("two")}))
	for cut := range whole {
		for _, filler := range []int{0, 100} { // A power cut can leave zeros.
			dir := t.TempDir()
			must(t, os.WriteFile(segment{}.path(dir), append(whole[:cut:cut], make([]byte, filler)...), 0o600))
			l, err := Open(dir, 1<<20)
			if err != nil {
				t.Fatalf("cut at %d with %d zeros: %v", cut, filler, err)
			}
			fmt.Fprintln(l.Writer(Line{}), "three")
			must(t, l.Close())
			want := []string{"one", "three"}
			if cut < second {
				want = want[1:]
			}
			wantTexts(t, open(t, dir, 1<<20), 0, want...)
		}
	}
}

func TestDamagedAndMissingSegmentsAreSkipped(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, 8*20) // One record in each segment.
	fmt.Fprintln(l.Writer(Line{}), "first.")
	fmt.Fprintln(l.Writer(Line{}), "second")
	fmt.Fprintln(l.Writer(Line{}), "third.")
	content, err := os.ReadFile(segment{}.path(dir))
	must(t, err)
	must(t, os.WriteFile(segment{}.path(dir), bytes.Replace(content, []byte("first"), []byte("worst"), 1), 0o600))
	must(t, os.Remove(segment{start: 20}.path(dir)))
	if texts, _, dropped := readAll(t, l, 0); !slices.Equal(texts, []string{"third."}) || dropped != 40 {
		t.Errorf("read %q with %d bytes dropped", texts, dropped)
	}
}

func TestFailingDiskDropsOutputAndSaysSo(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, 1<<20)
	w := l.Writer(Line{})
	fmt.Fprintln(w, "before")
	must(t, l.file.Close()) // Fails the next write.
	must(t, os.Rename(dir, dir+".away"))
	for range 3 {
		if n, err := io.WriteString(w, "lost\nlost\n"); n != 10 || err != nil {
			t.Errorf("Write = %d, %v", n, err)
		}
	}
	must(t, os.Rename(dir+".away", dir))
	fmt.Fprintln(w, "after")
	fmt.Fprintln(w, "later")
	notice := "muster: the node could not store 6 line(s) here: open " + segment{}.path(dir) + ": no such file or directory"
	wantTexts(t, l, 0, "before", notice, "after", "later")
}

func TestFollowerSeesEveryWritersLinesInOrder(t *testing.T) {
	const writers, each = 4, 500
	l := open(t, t.TempDir(), 64<<10) // Rotates, and drops nothing.
	var wg sync.WaitGroup
	defer wg.Wait()
	for rank := range writers {
		wg.Go(func() {
			w := l.Writer(Line{Rank: rank})
			for i := range each {
				fmt.Fprint(w, i)
				fmt.Fprintln(w)
			}
		})
	}
	var seen [writers]int
	for cursor, total := int64(0), 0; total < writers*each; {
		changed := l.Changed()
		lines, next, _, err := l.Read(cursor, 1000)
		must(t, err)
		for _, line := range lines {
			if string(line.Text) != strconv.Itoa(seen[line.Rank]) {
				t.Fatalf("rank %d: got line %q, want %d", line.Rank, line.Text, seen[line.Rank])
			}
			seen[line.Rank]++
		}
		if cursor, total = next, total+len(lines); len(lines) == 0 {
			<-changed
		}
	}
}

func FuzzParseBody(f *testing.F) {
	f.Add(appendRecord(nil, Line{Group: "g", Role: "r", Rank: 300, Text: []byte("text")})[recordHeader:])
	f.Add([]byte("\x00\x00\x00\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, body []byte) {
		if line, ok := parseBody(body); ok {
			if again, _ := parseRecords(appendRecord(nil, line)); !reflect.DeepEqual(again, []Line{line}) {
				t.Errorf("%v was stored as %v", line, again)
			}
		}
	})
}

func BenchmarkWriter(b *testing.B) {
	chunk := bytes.Repeat([]byte("step 1200 | loss 2.3456 | lr 3.0e-4 | 51234 tokens/s | grad norm 0.91\n"), 460)
	bare, err := os.Create(filepath.Join(b.TempDir(), "bare"))
	must(b, err)
	defer bare.Close()
	log := open(b, b.TempDir(), 64<<20).Writer(Line{Group: "grpo", Role: "trainer"})
	for name, w := range map[string]io.Writer{"file": bare, "log": log} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(chunk)))
			b.ReportAllocs()
			for b.Loop() {
				_, _ = w.Write(chunk)
			}
		})
	}
}

func TestNearFindsTheStartOfALine(t *testing.T) {
	l := open(t, t.TempDir(), 4096)
	w := l.Writer(Line{})
	for i := range 1000 { // The first are rotated away.
		fmt.Fprintf(w, "%03d\n", i)
	}
	must(t, w.Close())
	size := l.End() / 1000
	kept, _, _ := readAll(t, l, 0)
	for back := range int64(len(kept)) * size {
		if got, want := l.Near(l.End()-back), (l.End()-back)/size*size; got != want {
			t.Fatalf("%d bytes before the end gave cursor %d, want %d", back, got, want)
		}
	}
	wantTexts(t, l, l.Near(-1), kept...)
}
