package ports

import "testing"

func FuzzParseRange(f *testing.F) {
	for _, text := range []string{"", "80", "20000-20100", " 1 - 65535 ", "9-1", "0-65536"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, _ := ParseRange(text)
		if again, err := ParseRange(r.String()); again != r || err != nil {
			t.Fatalf("%v reads back as %v, %v", r, again, err)
		}
	})
}
