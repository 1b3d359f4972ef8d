package main

import (
	_ "embed"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// recorded is what the client of perftest 24.01 printed on Soft-RoCE.
//
//go:embed testdata/ib_read_bw.txt
var recorded string

func TestTheAverageRateIsReadInItsUnit(t *testing.T) {
	const want = 0.021453865 // 20.46 × 2²⁰ bytes.
	for name, printed := range map[string]string{
		"as recorded":          recorded,
		"with a later heading": strings.ReplaceAll(recorded, "[MB/sec]", "[MiB/sec]"),
		"with a warning":       strings.Replace(recorded, "[Mpps]\n", "[Mpps]\nConflicting CPU frequency values detected: 800.0 != 3000.0.\n", 1),
	} {
		if got, err := (perftest{reads: 512}).parse(printed); math.Abs(got-want) > 1e-9 || err != nil {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestAReportOfOtherWorkGivesNoRate(t *testing.T) {
	cut, _, _ := strings.Cut(recorded, " 32768 ")
	for name, printed := range map[string]string{
		"no figures":   cut,
		"gigabits":     strings.ReplaceAll(recorded, "[MB/sec]", "[Gb/sec]"),
		"another size": strings.Replace(recorded, " 32768 ", " 65536 ", 1),
		"fewer reads":  strings.Replace(recorded, " 512 ", " 128 ", 1),
		"a rate of 0":  strings.Replace(recorded, "20.46", "0.00", 1),
		"no number":    strings.Replace(recorded, "20.46", "inf", 1),
	} {
		if got, err := (perftest{reads: 512}).parse(printed); err == nil {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAPerftestThatCannotKeepToLoopbackIsNotStarted(t *testing.T) {
	program := filepath.Join(t.TempDir(), perftestProgram)
	const script = "#!/bin/sh\necho \"$@\" >>\"$0.calls\"\necho '      --source_ip  Source IP of the interface'\nexit 1\n"
	if err := os.WriteFile(program, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	err := perftest{program: program}.try(t.Context())
	calls, _ := os.ReadFile(program + ".calls")
	if err == nil || !strings.Contains(err.Error(), "every interface") || string(calls) != "--help\n" {
		t.Errorf("got %v, after the calls %q", err, calls)
	}
}
