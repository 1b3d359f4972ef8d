package main

import (
	"fmt"
	"slices"
)

func memory() {
	const versions = 4
	fmt.Printf("Peak RSS over %d versions, beyond the tensors and their staged copy; in brackets, how much of it the process had at its start\n", versions)
	for _, c := range []struct {
		name string
		update
	}{
		{"In place", update{from: one, to: one, inPlace: true}},
		{"Staged", update{from: one, to: one}},
		{"In place, FSDP 2 to TP 2", update{from: fsdp, to: parallel, inPlace: true}},
		{"Staged, FSDP 2 to TP 2", update{from: fsdp, to: parallel}},
	} {
		for _, divisor := range []int{8, 1} {
			c.model = qwen(divisor)
			r := c.start()
			copies := int64(2)
			if c.inPlace {
				copies = 1
			}
			publisherAtStart, receiverAtStart := r.publishers.peak(0), r.receivers.peak(0)
			for version := range uint64(versions) {
				r.sample(1 + version)
			}
			fmt.Printf("  %-26s %4d MB: publisher %5.1f MiB (%4.1f), receiver %5.1f MiB (%4.1f)\n", c.name, c.model.bytes(whole)/1e6,
				r.publishers.peak(c.model.bytes(c.from[0])), publisherAtStart, r.receivers.peak(copies*c.model.bytes(c.to[0])), receiverAtStart)
			r.stop()
		}
	}
}

// peak returns the MiB by which the largest RSS among the ranks has exceeded some bytes.
func (ps processes) peak(beyond int64) float64 {
	peaks := make([]int64, len(ps))
	ps.each(func(i int, p *process) { p.call("Rank.PeakRSS", None{}, &peaks[i]) })
	return float64(slices.Max(peaks)-beyond) / mebibyte
}
