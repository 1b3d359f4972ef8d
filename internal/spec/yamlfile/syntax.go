package yamlfile

import (
	"bytes"
	"cmp"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The YAML parser's errors are only text.
var (
	parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced$`)
	badStructure  = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|',' or|<document start>)`)
	badFirstSign  = regexp.MustCompile(`alphabetic or numeric|whitespace or line break|cannot start any token|tag`)
)

// slips are what editors and pasting leave in a file. The parser stumbles on
// them a little later, with an error that does not name them.
var slips = []struct {
	pattern *regexp.Regexp
	message string
}{
	{regexp.MustCompile("^ *```"), "this line is a Markdown code fence; remove it"},
	{regexp.MustCompile(`(^|[\s,{\[])(//|/\*)`), "a comment starts with // or /*; start it with #, or remove it"},
	{regexp.MustCompile(`(^ *-?|:)[\x{A0}\x{202F}\x{3000}]`), "this line has a no-break or wide space; type a plain space in its place"},
	{regexp.MustCompile(`^ *\t *[^\s"{}\[\]]`), "this line is indented with a tab, which YAML forbids; use spaces"},
}

// slipNear returns an error for the first slip on a line, the next one or the few before, or nil.
// After a slip the parser may read on, taking several lines for one text.
func slipNear(file string, text []byte, line int) error {
	const lookBack = 4
	number := 0
	for content := range bytes.Lines(text) {
		if number++; number < line-lookBack || number > line+1 {
			continue
		}
		for _, slip := range slips {
			if slip.pattern.Match(content) {
				return errorAt(file, number, "%s", slip.message)
			}
		}
	}
	return nil
}

// syntaxError restates the error of a parser that had read text up to offset.
func syntaxError(file string, text []byte, offset int, err error) error {
	match := parserMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1]) // The parser leaves out line 1.
	problem := match[2]
	if anchor := unknownAnchor.FindStringSubmatch(problem); anchor != nil {
		alias := "*" + anchor[1]
		return errorAt(file, lineAt(text, bytes.Index(text, []byte(alias))),
			"%s refers to no anchor; put it in quotes if it is text", Quote(alias))
	}
	switch {
	case badStructure.MatchString(problem):
		line = faultyLine(text[:offset], err)
		problem += "; check the indentation, commas and brackets"
	case badFirstSign.MatchString(problem):
		problem += "; put quotes around a value that starts with a sign such as *, ! or @"
	case strings.Contains(problem, "mapping values are not allowed"):
		problem += `; check the indentation, and put quotes around a value that contains ": "`
	}
	line = max(line, 1)
	return cmp.Or(slipNear(file, text, line), errorAt(file, line, "not valid YAML or JSON: %s", problem))
}

// faultyLine finds a fault in the structure, for which the parser gives only the
// start of the enclosing block. The fault is near the end of what was read: on
// the last line that is needed to get the same error.
func faultyLine(read []byte, fault error) int {
	const lookahead = 4 // The most lines of content that the parser reads too far.
	for tries := 0; tries < lookahead; {
		start := bytes.LastIndexByte(bytes.TrimSuffix(read, []byte("\n")), '\n') + 1
		if content := bytes.TrimSpace(read[start:]); start == 0 || len(content) > 0 && content[0] != '#' {
			if err := yaml.Unmarshal(read[:start], new(yaml.Node)); err == nil || problemOf(err) != problemOf(fault) {
				break
			}
			tries++
		}
		read = read[:start]
	}
	return lineAt(read, len(read)-1)
}

func problemOf(err error) string { return parserMessage.FindStringSubmatch(err.Error())[2] }

// A lineReader hands out at most a line at a time, so that its offset shows how
// far the parser has come.
type lineReader struct {
	text   []byte
	offset int
}

func (r *lineReader) Read(p []byte) (int, error) {
	if r.offset == len(r.text) {
		return 0, io.EOF
	}
	n := copy(p, r.text[r.offset:])
	if end := bytes.IndexByte(p[:n], '\n'); end >= 0 {
		n = end + 1
	}
	r.offset += n
	return n, nil
}
