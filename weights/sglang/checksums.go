package sglang

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/weights"
)

// hashers is how many tensors are verified at once.
const hashers = 4

// unlisted matches the names for which SGLang gives no checksum, taking them for tables that it computes.
var unlisted = regexp.MustCompile(`cos_cache|sin_cache|inv_freq|freqs_cis|expert_mask_gpu|axis_map`)

type checksum struct{ Name, SHA256 string }

// checksums are those of one rank: its parameters in the order in which it sends them,
// and then its buffers, which it does not send. Nothing marks where the parameters end.
type checksums []checksum

// checksums returns a list for each TP rank, or none if this version of SGLang hashes no raw bytes.
func (s *server) checksums(ctx context.Context, ranks int) ([]checksums, error) {
	var reply struct {
		Ranks []struct {
			Checksums json.RawMessage
			Places    []struct {
				Rank int `json:"tp_rank"`
			} `json:"parallelism_info"`
		}
	}
	err := s.post(ctx, "weights_checker", fields{"action": "raw_checksum", "selector": "target"}, &reply)
	if lacksRoute(err) || says(err, "Unsupported action") {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	lists := make([]checksums, ranks)
	for _, r := range reply.Ranks {
		if len(r.Places) > 0 && r.Places[0].Rank >= 0 && r.Places[0].Rank < ranks {
			lists[r.Places[0].Rank] = inOrder(r.Checksums)
		}
	}
	if rank := slices.IndexFunc(lists, func(list checksums) bool { return list == nil }); rank >= 0 {
		return nil, fmt.Errorf("%v: /weights_checker gave no checksums for TP rank %d; set SkipChecksums to load without them", s, rank)
	}
	return lists, nil
}

// inOrder reads a JSON object of strings, whose order a map would lose. It returns nil for anything else.
func inOrder(object []byte) (list checksums) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil
	}
	for decoder.More() {
		key, _ := decoder.Token()
		name, ok := key.(string)
		var sum string
		if !ok || decoder.Decode(&sum) != nil {
			return nil
		}
		list = append(list, checksum{name, sum})
	}
	return list
}

func listed(tensors []weights.Tensor) []weights.Tensor {
	return slices.DeleteFunc(slices.Clone(tensors), func(t weights.Tensor) bool { return unlisted.MatchString(t.Name) })
}

// matchNames says where the tensors leave the instance's order, if they do.
func (list checksums) matchNames(tensors []weights.Tensor) error {
	for i, t := range listed(tensors) {
		if i == len(list) {
			return fmt.Errorf("%w: tensor %q comes after the instance's last, %q", weights.ErrMismatch, t.Name, list[i-1].Name)
		}
		if t.Name != list[i].Name {
			return fmt.Errorf("%w: tensor %q stands where the instance has %q; list them as its named_parameters() does", weights.ErrMismatch, t.Name, list[i].Name)
		}
	}
	return nil
}

// verify compares the bytes of tensors whose names match.
func (list checksums) verify(ctx context.Context, tensors []weights.Tensor) error {
	hashing, ctx := errgroup.WithContext(ctx)
	hashing.SetLimit(hashers)
	for i, t := range listed(tensors) {
		hashing.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			sum, err := weights.Digest(ctx, []weights.Tensor{t})
			if err == nil && sum != list[i].SHA256 {
				err = fmt.Errorf("%w: its size differs from the instance's, or the instance's weights changed meanwhile", weights.ErrChecksum)
			}
			if err != nil {
				return fmt.Errorf("verify tensor %q: %w", t.Name, err)
			}
			return nil
		})
	}
	return hashing.Wait()
}
