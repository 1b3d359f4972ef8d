package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A suite is a line of suites/index: the tests that one set of build tags adds to a package.
type suite struct {
	tags, folder string
	tests        []string
}

func parseIndex(index string) (suites []suite, err error) {
	for line := range strings.Lines(index) {
		words := strings.Fields(line)
		if len(words) < 3 {
			return nil, fmt.Errorf("the line %q names no test", line)
		}
		suites = append(suites, suite{words[0], words[1], words[2:]})
	}
	if len(suites) == 0 {
		return nil, errors.New("it is empty")
	}
	return suites, nil
}

func (m *machine) suites(ctx context.Context) {
	index, err := os.ReadFile(m.path("suites", "index"))
	var suites []suite
	if err == nil {
		suites, err = parseIndex(string(index))
	}
	if err != nil {
		m.add(failed, "the list of suites", err.Error())
	}
	for _, s := range suites {
		name := fmt.Sprintf("%s (%s)", s.folder, s.tags)
		if strings.Contains(s.tags, "verbs") && m.noRDMA != nil {
			m.add(notRun, name, "no RDMA")
			continue
		}
		if strings.Contains(s.tags, "nccl") {
			if m.noNCCL != nil {
				m.add(notRun, name, "no NCCL")
				continue
			}
			if s.tests = slices.DeleteFunc(s.tests, func(test string) bool { return !m.ncclTests.MatchString(test) }); len(s.tests) == 0 {
				m.add(notRun, name, "left out by -nccl-tests")
				continue
			}
		}
		var skips []skip
		m.run(ctx, name, func(ctx context.Context) (string, error) {
			// The test's own time-out comes first, since that prints where it hung.
			start := time.Now()
			deadline, _ := ctx.Deadline()
			output, err := execute(ctx, m.path("suites", strings.ReplaceAll(s.folder, "/", "-")+".test"), "-test.v",
				"-test.timeout", (deadline.Sub(start) * 9 / 10).String(), "-test.run", "^("+strings.Join(s.tests, "|")+")$")
			if err != nil {
				return "", err
			}
			var passes int
			passes, skips, err = s.tally(output)
			return fmt.Sprintf("%.1f s; tests passed: %d", time.Since(start).Seconds(), passes), err
		})
		for _, skipped := range skips {
			m.add(notRun, "  "+skipped.test, skipped.why)
		}
	}
}

type skip struct{ test, why string }

var (
	outcomeLine = regexp.MustCompile(`^\s*--- (PASS|SKIP): (\S+)`)
	subjectLine = regexp.MustCompile(`^=== (?:RUN|CONT|NAME)\s+(\S+)`)
	logLine     = regexp.MustCompile(`^\s+\S+\.go:\d+: (.*)`)
)

// tally reads the output of a test binary that exited with 0, as it also does when no test has run.
func (s suite) tally(output string) (passes int, skips []skip, err error) {
	missing, lastWords, subject := slices.Clone(s.tests), map[string]string{}, ""
	for line := range strings.Lines(output) {
		if match := subjectLine.FindStringSubmatch(line); match != nil {
			subject = match[1]
		} else if match := logLine.FindStringSubmatch(line); match != nil {
			lastWords[subject] = match[1]
		} else if match := outcomeLine.FindStringSubmatch(line); match != nil {
			test := match[2]
			missing = slices.DeleteFunc(missing, func(name string) bool { return name == test })
			if match[1] == "PASS" {
				passes++
			} else {
				skips = append(skips, skip{test, lastWords[test]})
			}
		}
	}
	switch {
	case len(missing) > 0:
		err = fmt.Errorf("these did not run: %s", strings.Join(missing, ", "))
	case passes == 0:
		err = errors.New("every test was skipped")
	}
	return passes, skips, err
}
