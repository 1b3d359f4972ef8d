package stored

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/head"
)

func TestEveryLedgerOpensWhole(t *testing.T) {
	eachFixture(t, func(f *fixture) {
		for _, folder := range []string{"founder", "head"} {
			f.holds(folder+".json", f.salvage(f.path(folder)))
		}
		file := must(os.ReadFile(f.path("saved.snapshot")))
		saved := must(ReadLedger(bytes.NewReader(file)))
		f.holds("saved.snapshot.json", saved)
		must(head.Restore(f.path("restored"), bytes.NewReader(file)))
		// A restore moves the numbers on, so as not to repeat those of the lost ledger.
		f.holds("saved.snapshot.json", f.salvage(f.path("restored")), "index", "generationFloor", "retiredGeneration")
	})
}

func TestEveryClusterGoesOnFromItsFolders(t *testing.T) {
	eachFixture(t, func(f *fixture) {
		var then View
		f.read("view.json", &then)
		c := f.startHead()
		now := must(ReadView(f.Context(), c))
		now.Events = now.Events[:min(len(now.Events), len(then.Events))] // It has been elected since.
		f.holds("view.json", now)

		// The jobs that ran start again, and print the file that they have kept in their working folder.
		f.startNode()
		var before Logs
		f.read("logs.json", &before)
		logs := Logs{}
		for _, j := range then.Jobs {
			old := len(before[j.Name])
			lines := f.awaitLines(c, j, 0)
			if j.State == client.JobRunning {
				if lines = f.awaitLines(c, j, old+2); lines[old].Text != lines[0].Text {
					f.Errorf("job %s has lost its working folder: it printed %v", j.Name, lines)
				}
				lines = lines[:old]
			}
			logs[j.Name] = lines
		}
		f.holds("logs.json", logs)
	})
}

func (f *fixture) awaitLines(c *client.Client, j client.JobInfo, count int) (lines []client.Line) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		logs, err := ReadLogs(f.ctx, c, []client.JobInfo{j})
		if err != nil {
			f.Fatalf("job %s has printed %v, want %d lines: %v", j.Name, lines, count, err)
		}
		if lines = logs[j.Name]; len(lines) >= count {
			return lines
		}
	}
}

func (f *fixture) salvage(folder string) Ledger {
	var file bytes.Buffer
	must(0, head.Salvage(folder, &file))
	return must(ReadLedger(&file))
}

func (f *fixture) read(name string, into any) {
	must(0, json.Unmarshal(must(os.ReadFile(f.path(name))), into))
}

// holds checks that a value has all that the fixture's record of it has. It may have more fields, and other wording.
func (f *fixture) holds(record string, value any, ignored ...string) {
	f.Helper()
	var then, now any
	f.read(record, &then)
	must(0, json.Unmarshal(must(json.Marshal(value)), &now))
	if lost := losses(record, then, now, append(ignored, "reason", "message")); len(lost) > 0 {
		f.Error(strings.Join(lost[:min(len(lost), 10)], "\n"))
	}
}

func losses(path string, then, now any, ignored []string) (lost []string) {
	switch then := then.(type) {
	case map[string]any:
		if fields, ok := now.(map[string]any); ok {
			for name, value := range then {
				if !slices.Contains(ignored, name) {
					lost = append(lost, losses(filepath.Join(path, name), value, fields[name], ignored)...)
				}
			}
			return lost
		}
	case []any:
		if items, ok := now.([]any); ok && len(items) == len(then) {
			for i := range then {
				lost = append(lost, losses(fmt.Sprint(path, "/", i), then[i], items[i], ignored)...)
			}
			return lost
		}
	default:
		if then == now || sameTime(then, now) {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s was %.300s, and is %.300s", path, fmt.Sprint(then), fmt.Sprint(now))}
}

// sameTime allows for another time zone.
func sameTime(a, b any) bool {
	first, firstErr := time.Parse(time.RFC3339Nano, fmt.Sprint(a))
	second, secondErr := time.Parse(time.RFC3339Nano, fmt.Sprint(b))
	return firstErr == nil && secondErr == nil && first.Equal(second)
}
