package main

import (
	"fmt"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/progress"
)

// showProgress returns what passes one client's waits and transfers to the display.
func (a *app) showProgress() func(client.Progress) {
	tasks := map[uint64]*progress.Task{}
	return func(p client.Progress) {
		task := tasks[p.ID]
		switch {
		case (p.Done || p.Text == "") && task != nil: // A later wait gets a clock of its own.
			task.Done()
			delete(tasks, p.ID)
			return
		case p.Done || p.Text == "":
			return
		case task == nil:
			task = a.display().Start(p.Text)
			tasks[p.ID] = task
		}
		if task.Say(p.Text); p.Bytes > 0 || p.Total > 0 {
			task.Count(p.Bytes, p.Total)
		}
	}
}

// A counter is a task that counts what is written to it.
type counter struct {
	*progress.Task
	bytes, total int64
}

func (a *app) startCount(text string, total int64) *counter {
	return &counter{Task: a.display().Start(text), total: total}
}

func (c *counter) Write(data []byte) (int, error) {
	c.bytes += int64(len(data))
	c.Count(c.bytes, c.total)
	return len(data), nil
}

// startup is a task for as long as some workers are starting.
type startup struct {
	display *progress.Display
	task    *progress.Task
}

func (s *startup) show(workers []client.WorkerInfo) {
	var first client.WorkerInfo
	starting := 0
	for _, w := range workers {
		if w.State == client.WorkerStarting {
			if starting++; starting == 1 {
				first = w
			}
		}
	}
	text := fmt.Sprintf("waiting for %d of %d workers to start: rank %d on node %s %s", starting, len(workers), first.Rank, first.Node, first.Reason)
	switch {
	case starting > 0 && s.task == nil:
		s.task = s.display.Start(text)
	case starting > 0:
		s.task.Say(text)
	case s.task != nil:
		s.task.Done()
		s.task = nil
	}
}
