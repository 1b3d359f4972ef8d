package placement

import (
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/internal/wording"
)

var memoryUnits = map[string]float64{
	"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15,
	"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40, "pi": 1 << 50,
}

// ParseMemory reads a size such as "16Gi", "16 GB" or "1048576", and returns
// bytes. Ki, Mi, Gi, Ti and Pi are powers of 1,024, and K, M, G, T and P powers
// of 1,000. Each may end in B, and case does not matter, except that a lone m
// is refused: it is a thousandth to Kubernetes and a MiB to Docker.
func ParseMemory(text string) (float64, error) {
	trimmed := strings.TrimSpace(text)
	digits := strings.TrimRightFunc(trimmed, unicode.IsLetter)
	unit := trimmed[len(digits):]
	number, isNumber := yamlfile.ParseNumber(strings.TrimSpace(digits))
	factor, isUnit := memoryUnits[strings.TrimSuffix(strings.ToLower(unit), "b")]
	switch {
	case !isNumber || !isUnit:
		return 0, yamlfile.Invalidf("memory is %s; write a number of bytes, or a size such as 512Mi, 16Gi or 16GB", yamlfile.Quote(text))
	case unit == "m":
		return 0, yamlfile.Invalidf("memory is %s, and the unit m is ambiguous; write Mi or MB", yamlfile.Quote(text))
	}
	if err := checkAmount(Memory, number*factor); err != nil {
		return 0, err
	}
	return float64(toAmount(Memory, number*factor)), nil
}

// formatMemory prints bytes in the largest binary unit that they fill.
func formatMemory(bytes float64) string {
	bytes, unit := wording.Scale(bytes)
	return strconv.FormatFloat(math.Round(bytes*100)/100, 'f', -1, 64) + " " + unit
}
