package main

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"go.uber.org/zap"

	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/spec/accelerator"
	"github.com/muster/muster/placement"
)

// nodeRank reads NODE_RANK. A bad one is no reason to stop: it may be meant for another program.
func nodeRank(log *zap.Logger) *int {
	text := strings.TrimSpace(os.Getenv("NODE_RANK"))
	if text == "" {
		return nil
	}
	rank, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		log.Warn("NODE_RANK is ignored; set it to a whole number, from 0", zap.String("value", text))
		return nil
	}
	return new(int(rank))
}

// deviceIDs returns node.Config.DeviceIDs. The driver reads the variable of GPUs itself.
func deviceIDs(resources placement.Resources) (map[string][]string, error) {
	restricted := map[string][]string{}
	for _, kind := range accelerator.Names {
		variable, count := accelerator.Variable(kind), int(resources[kind])
		list, isSet := os.LookupEnv(variable)
		if !isSet || count == 0 || kind == placement.GPU {
			continue
		}
		ids := firstDevices(list, count)
		if len(ids) < count {
			return nil, cli.BadInputf("--resource %s is %d, but %s is %q, which names %d; offer fewer, or unset it", kind, count, variable, list, len(ids))
		}
		restricted[kind] = ids
	}
	return restricted, nil
}

// firstDevices returns up to count distinct devices of a list such as "0,2" or "4-7".
func firstDevices(list string, count int) (ids []string) {
	add := func(id string) {
		if id != "" && !strings.HasPrefix(id, "-") && len(ids) < count && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		from, to, _ := strings.Cut(entry, "-")
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if firstErr != nil || lastErr != nil {
			add(entry)
			continue
		}
		for id := first; id <= last && len(ids) < count; id++ {
			add(strconv.Itoa(id))
		}
	}
	return ids
}
