package joblog

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// splitAll splits at a limit of 8 bytes. A piece of a longer line ends in "+".
func splitAll(writes ...string) (lines []string) {
	var s splitter
	for _, p := range writes {
		s.split([]byte(p), 8, func(text []byte, partial bool) {
			lines = append(lines, string(text)+map[bool]string{true: "+"}[partial])
		})
	}
	return lines
}

func TestSplit(t *testing.T) {
	for text, want := range map[string][]string{
		"a\n\nb\nrest":          {"a", "", "b"},
		"a\r\n\r\nb\r\r\n":      {"a", "", "b"},
		"\r10%\r20%\r100%\nx\n": {"10%", "20%", "100%", "x"},
		"12345678\n":            {"12345678"},
		"12345678abcdefghi\n":   {"12345678+", "abcdefgh+", "i"},
		"123456€x\n":            {"123456+", "€x"},
	} {
		if got := splitAll(text); !slices.Equal(got, want) {
			t.Errorf("%q splits into %q, want %q", text, got, want)
		}
	}
}

func TestSplitDoesNotDependOnWhereWritesEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.SampledFrom([]rune("abcd€€\r\n"))).Draw(t, "text") + "\n"
		var writes []string
		for rest := text; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "n")
			writes, rest = append(writes, rest[:n]), rest[n:]
		}
		got := splitAll(writes...)
		if want := splitAll(text); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
		if strip := strings.NewReplacer("\r", "", "\n", "", "+", "").Replace; strip(strings.Join(got, "")) != strip(text) {
			t.Fatalf("%q lost text: %q", text, got)
		}
	})
}

func TestTail(t *testing.T) {
	var tail Tail
	if tail.String() != "" {
		t.Errorf("an empty tail is %q", &tail)
	}
	for i := range 100 {
		fmt.Fprintf(&tail, "%d\n  \n", i)
	}
	fmt.Fprint(&tail, strings.Repeat("x", 100_000)+"\nbad \xff")
	want := "92\n93\n94\n95\n96\n97\n98\n99\n" + strings.Repeat("x", tailWidth) + "...\nbad \uFFFD"
	if got := tail.String(); got != want {
		t.Errorf("tail = %q, want %q", got, want)
	}
}
