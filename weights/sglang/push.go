package sglang

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

// incomplete comes before an instance's weight_version from the first bucket of a push until it has them all.
const incomplete = "incomplete:"

// A Pause is how a push keeps instances from serving a model that is half updated.
type Pause string

// The first three are the modes of SGLang's /pause_generation. New requests wait in all of them.
const (
	// AbortRequests ends the running requests.
	AbortRequests Pause = "abort"
	// RetractRequests has them go on afterwards, with their cache computed again from the new weights.
	RetractRequests Pause = "retract"
	// HoldRequests has them go on afterwards with the cache of the old weights, which is not flushed.
	HoldRequests Pause = "in_place"
	// CallerPauses leaves it to the caller to pause, to flush the cache and to continue.
	CallerPauses Pause = "caller"
)

var pauses = []Pause{AbortRequests, RetractRequests, HoldRequests, CallerPauses}

// PushConfig describes one [Updater.Push]. It needs a Version.
type PushConfig struct {
	// Version becomes the instances' weight_version.
	Version string
	// After is the device work that still writes the tensors.
	After transport.After

	_ [0]func() // Not comparable, so that it can gain any field.
}

// Push gives every instance a version of the weights. It pauses the
// instances, sends the tensors, flushes the caches, and only then lets any instance go on.
//
// The tensors are whole, with the names and shapes that they have in a checkpoint, and SGLang takes each rank's
// part. They are in host memory or on the Updater's GPU, and must not change until Push returns.
//
// Bad tensors are refused before an instance hears of them. Any later failure ends the Updater, and leaves
// the instances paused until another's push succeeds. If data may have moved, it matches [ErrHalfUpdated].
func (u *Updater) Push(ctx context.Context, config PushConfig, tensors []weights.Tensor) (transport.Result, error) {
	ctx, cancel := within(ctx, u.config.Timeout)
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(u.life, func() { stop(context.Cause(u.life)) })()
	start := time.Now()
	if err := u.push(ctx, config.Version, tensors, config.After); err != nil {
		return transport.Result{}, fmt.Errorf("push version %q to SGLang: %w", config.Version, err)
	}
	return transport.Result{Backend: "nccl", Bytes: sizeOfAll(tensors), Duration: time.Since(start)}, nil
}

func checkVersion(version string, tensors []weights.Tensor, gpu int) error {
	if version == "" || strings.HasPrefix(version, incomplete) {
		return fmt.Errorf("a version needs a name, which does not start with %q", incomplete)
	}
	return checkTensors(tensors, gpu, func(t weights.Tensor) error {
		if len(t.Shards) > 0 {
			return errors.New("it has Shards, and SGLang takes only whole tensors")
		}
		return nil
	})
}

func (u *Updater) push(ctx context.Context, version string, tensors []weights.Tensor, after transport.After) error {
	if err := checkVersion(version, tensors, u.stage.gpu.Ordinal()); err != nil {
		return err
	}
	select {
	case u.turn <- struct{}{}:
		defer func() { <-u.turn }()
	case <-ctx.Done():
	}
	if cause := cmp.Or(context.Cause(u.life), u.group.Err()); errors.Is(cause, transport.ErrClosed) {
		return transport.ErrClosed
	} else if cause != nil {
		return fmt.Errorf("the Updater has failed, so close it and connect again: %w", cause)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	buckets := split(tensors, u.config.BucketSize)
	if err := u.stage.fit(buckets); err != nil {
		return err
	}
	if err := awaitMemory(ctx, u.stage.gpu, tensors, after); err != nil {
		return err
	}
	err := u.update(ctx, version, buckets)
	if err == nil {
		return nil
	}
	u.broken = true
	u.end(err)
	u.group.Abort(err)
	return fmt.Errorf("%w; instances that were paused stay so until a push succeeds", err)
}

func (u *Updater) update(ctx context.Context, version string, buckets []bucket) error {
	pause := u.config.Pause
	err := onEach(ctx, u.servers, func(ctx context.Context, _ int, s *server) error {
		if pause != CallerPauses {
			if err := s.post(ctx, "pause_generation", fields{"mode": pause}, nil); err != nil {
				return err
			}
		}
		return s.beginSession(ctx)
	})
	if err != nil {
		return err
	}
	if err := u.send(ctx, version, buckets); err != nil {
		return fmt.Errorf("%w: %w", ErrHalfUpdated, err)
	}
	if pause == AbortRequests || pause == RetractRequests {
		// An update can flush too, but older versions crash if that fails.
		if err := postToEach(ctx, u.servers, "flush_cache", fields{}); err != nil {
			return err
		}
	}
	if pause == CallerPauses {
		return nil
	}
	return postToEach(ctx, u.servers, "continue_generation", fields{})
}

func (u *Updater) send(ctx context.Context, version string, buckets []bucket) error {
	staged, err := u.stage.upload(buckets[0])
	if err != nil {
		return err
	}
	for i, b := range buckets {
		request := b.describe()
		request["group_name"], request["flush_cache"], request["weight_version"] = u.name, false, incomplete+version
		err := beside(ctx, func(ctx context.Context) error {
			return postToEach(ctx, u.servers, "update_weights_from_distributed", request)
		}, func(ctx context.Context) (err error) {
			if err := broadcastEach(ctx, u.group, staged); err != nil || i == len(buckets)-1 {
				return err
			}
			staged, err = u.stage.upload(buckets[i+1]) // While the instances load this one.
			return err
		})
		if err != nil {
			return err
		}
	}
	// The version is named only now: an instance may take a broadcast that was aborted for a finished one.
	return onEach(ctx, u.servers, func(ctx context.Context, _ int, s *server) error {
		if err := s.endSession(ctx); err != nil {
			return err
		}
		return s.post(ctx, "update_weight_version", fields{"new_version": version, "abort_all_requests": false}, nil)
	})
}

// beginSession makes the weights loadable, in the versions of SGLang that want to be told.
func (s *server) beginSession(ctx context.Context) error {
	err := s.post(ctx, "begin_weight_update", fields{}, nil)
	if says(err, "already open") {
		// A push that failed has left it so. Ending it closes it, even if that reports what the push left undone.
		_ = s.endSession(ctx)
		err = s.post(ctx, "begin_weight_update", fields{}, nil)
	}
	if lacksRoute(err) {
		return nil
	}
	return err
}

func (s *server) endSession(ctx context.Context) error {
	if err := s.post(ctx, "end_weight_update", fields{}, nil); !lacksRoute(err) {
		return err
	}
	return nil
}
