package driver

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// within returns the cards that a value of CUDA_VISIBLE_DEVICES selects. As in the
// CUDA Programming Guide ("CUDA Environment Variables"), an entry is an index or a
// unique prefix of a UUID, and the list ends at the first invalid one. A GPU that
// is named twice hides them all, as it does from PyTorch.
func within(cards []card, visible string) ([]card, error) {
	var chosen []card
	var problem error
	for entry := range strings.SplitSeq(visible, ",") {
		entry = strings.TrimSpace(entry)
		if entry == "" || entry == "-1" { // The usual ways to end the list on purpose.
			break
		}
		c, err := named(cards, entry)
		if err != nil {
			problem = fmt.Errorf("CUDA_VISIBLE_DEVICES is ignored from %q on: %w", entry, err)
			break
		}
		if slices.ContainsFunc(chosen, func(other card) bool { return other.Index == c.Index }) {
			return nil, fmt.Errorf("CUDA_VISIBLE_DEVICES names GPU %d twice, which hides every GPU: name each once", c.Index)
		}
		chosen = append(chosen, c)
	}
	slices.SortFunc(chosen, func(a, b card) int { return a.Index - b.Index })
	return chosen, problem
}

func named(cards []card, entry string) (card, error) {
	if strings.HasPrefix(entry, "MIG-") {
		return card{}, errors.New("it is a MIG instance, and a node offers only whole GPUs")
	}
	if strings.HasPrefix(entry, "GPU-") {
		matches := slices.DeleteFunc(slices.Clone(cards), func(c card) bool { return !strings.HasPrefix(c.UUID, entry) })
		if len(matches) != 1 {
			return card{}, fmt.Errorf("%d GPUs have a UUID that starts so; nvidia-smi -L lists them", len(matches))
		}
		return matches[0], nil
	}
	index, err := strconv.Atoi(entry)
	if err != nil {
		return card{}, errors.New("it is neither an index nor a UUID that starts with GPU-")
	}
	if index < 0 || index >= len(cards) {
		return card{}, fmt.Errorf("this machine has %d GPUs, numbered from 0", len(cards))
	}
	return cards[index], nil
}
