package placefile

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/muster/muster/internal/spec/yamlfile"
)

// MaxRank is the highest number that a rank may have.
const MaxRank = 1_000_000_000

// ErrTooManyRanks is the refusal of device groups that would need more bundles than a group may have.
var ErrTooManyRanks = yamlfile.Invalidf("it takes the device groups past the limit of 65,536 ranks in all")

// Ranks reads the ranks of a device group: a count, or else a list of no more than most.
func Ranks(v yamlfile.Value, most int) (count int, list []int, err error) {
	p := rankParser{most: most}
	read := func(v yamlfile.Value) error {
		text, err := v.Text()
		if err == nil {
			err = v.Locate(yamlfile.In(v.Name()+" is "+yamlfile.Quote(text), p.parse(text)))
		}
		return err
	}
	switch text, _ := v.Text(); {
	case v.IsList():
		err = v.Each("ranks item", read)
	case !v.IsScalar():
		err = v.Mismatch("a count, a list, or text such as 0-3")
	case isCount(text):
		count, err = v.Count()
		if err != nil {
			err = v.Mismatch("a whole number from 1 to 65,536, or a list such as [0] or 0-3")
		}
		return count, nil, err
	default:
		err = read(v)
	}
	if err == nil && len(p.ranks) == 0 {
		err = v.Errorf("ranks names no rank; give at least one")
	}
	return 0, p.ranks, err
}

func isCount(text string) bool {
	text = strings.TrimSpace(text)
	_, isNumber := yamlfile.ParseNumber(text)
	return isNumber && !hasLeadingZero(text)
}

// hasLeadingZero finds what may be octal, as it is to Python's YAML, or the thousands of 1,024.
func hasLeadingZero(text string) bool { return len(text) > 1 && text[0] == '0' && isDigit(text[1]) }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// A rankParser reads the part of Python in which people write ranks, and spans with a dash:
//
//	sum   = term {"+" term}
//	term  = "list(" sum ")" | "range(" number ["," number ["," number]] ")" | "[" spans "]" | "(" spans ")" | spans
//	spans = span {"," span} [","]
//	span  = number ["-" number]
//
// After the first fault, its methods do nothing.
type rankParser struct {
	most  int
	ranks []int
	rest  string
	err   error
}

// parse adds the ranks in text. A number on its own is one rank.
func (p *rankParser) parse(text string) error {
	p.rest = strings.TrimSpace(text)
	if strings.Trim(p.rest, "0123456789") == "" {
		p.spans()
	} else {
		p.sum(0)
	}
	if p.peek(); p.rest != "" {
		p.stumble()
	}
	return p.err
}

func (p *rankParser) sum(depth int) {
	for p.term(depth); p.accept("+"); {
		p.term(depth)
	}
}

func (p *rankParser) term(depth int) {
	const deepest = 8
	switch {
	case depth < deepest && p.accept("list"):
		p.expect("(")
		p.sum(depth + 1)
		p.expect(")")
	case p.accept("range"):
		p.rangeCall()
	case p.accept("["):
		if p.peek() != ']' {
			p.spans()
		}
		p.expect("]")
	default:
		enclosed := p.accept("(")
		lone := p.spans()
		if enclosed {
			p.expect(")")
		}
		if next := p.peek(); lone && (next == 0 || next == '+' || next == ')') {
			p.fail("a number on its own could be a count or a rank here; write a count alone, or a rank in brackets, as in [4]")
		}
	}
}

func (p *rankParser) rangeCall() {
	p.expect("(")
	start, stop, step := 0, p.signed(), 1
	if p.accept(",") {
		start, stop = stop, p.signed()
		if p.accept(",") {
			step = p.signed()
		}
	}
	p.expect(")")
	switch {
	case step == 0:
		p.fail("a range's step cannot be 0")
	case step > 0 && start < stop:
		p.add(start, step, (stop-start-1)/step+1)
	case step < 0 && start > stop:
		p.add(start, step, (start-stop-1)/-step+1)
	default:
		p.fail("the range from %d up to %d, in steps of %d, is empty", start, stop, step)
	}
}

// spans reports whether it read only a number, with no dash or comma.
func (p *rankParser) spans() (lone bool) {
	for lone = true; ; lone = false {
		first := p.signed()
		last := first
		if p.accept("-") {
			last, lone = p.number(), false
		}
		if last < first {
			p.fail("%d-%d runs backwards; write %[2]d-%[1]d", first, last)
		}
		p.add(first, 1, last-first+1)
		if !p.accept(",") {
			return lone
		} else if next := p.peek(); !isDigit(next) && next != '-' {
			return false
		}
	}
}

func (p *rankParser) add(first, step, count int) {
	if p.err != nil {
		return
	} else if lowest := min(first, first+(count-1)*step); lowest < 0 {
		p.fail("a rank cannot be negative, as %d is", lowest)
	} else if count > p.most-len(p.ranks) {
		p.err = ErrTooManyRanks
	}
	for i := 0; i < count && p.err == nil; i++ {
		p.ranks = append(p.ranks, first+i*step)
	}
}

func (p *rankParser) signed() int {
	if p.accept("-") {
		return -p.number()
	}
	return p.number()
}

func (p *rankParser) number() int {
	if !isDigit(p.peek()) {
		p.stumble()
		return 0
	}
	rest := strings.TrimLeft(p.rest, "0123456789")
	digits := p.rest[:len(p.rest)-len(rest)]
	n, err := strconv.Atoi(digits)
	if hasLeadingZero(digits) {
		p.fail("%s is ambiguous; write numbers with no leading zero and no separator of thousands", yamlfile.Quote(digits))
	} else if err != nil || n > MaxRank {
		p.fail("%s is too large; the limit is 65,536 ranks, numbered up to 1,000,000,000", yamlfile.Quote(digits))
		return 0
	}
	p.rest = rest
	return n
}

// peek passes over white space, and returns the next byte, or 0 at the end.
func (p *rankParser) peek() byte {
	if p.rest = strings.TrimLeftFunc(p.rest, unicode.IsSpace); p.rest == "" || p.err != nil {
		return 0
	}
	return p.rest[0]
}

func (p *rankParser) accept(token string) (found bool) {
	if p.peek() != 0 {
		p.rest, found = strings.CutPrefix(p.rest, token)
	}
	return found
}

func (p *rankParser) expect(token string) {
	if !p.accept(token) {
		p.stumble()
	}
}

func (p *rankParser) stumble() {
	problem := "it ends too soon"
	if p.rest != "" {
		problem = "it cannot be read from " + yamlfile.Quote(p.rest) + " on"
	}
	p.fail("%s; write a count, or ranks as in [0, 1], 0-3 or list(range(0, 4)) + [6], and no other code", problem)
}

func (p *rankParser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = yamlfile.Invalidf(format, args...)
	}
}
