package worker

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/link/codec"
	"github.com/muster/muster/internal/pb"
)

// Handle has an actor answer the calls whose request is a Request. Types go by
// their names, without package or pointer, and Handle panics if the actor has a
// handler for that name already.
//
// The handler's context ends when the caller's does, when the caller is gone, and
// when the actor stops. Work that is to outlast the call needs the constructor's.
func Handle[Request, Result any](w *Worker, handler func(context.Context, Request) (Result, error)) {
	name := codec.Name(reflect.TypeFor[Request]())
	_, taken := w.handlers.LoadOrStore(name, contract.Handler(func(ctx context.Context, encoded *pb.Value) (*pb.Value, error) {
		request, err := codec.Decode[Request](encoded)
		if err != nil {
			return nil, err
		}
		result, err := handler(ctx, request)
		if err != nil {
			return nil, err
		}
		return codec.Encode(result)
	}))
	if taken {
		panic(fmt.Sprintf("worker: %s has two handlers for requests of type %s", w.Role(), name))
	}
}

func (w *Worker) dispatch(ctx context.Context, request *pb.Value) (*pb.Value, error) {
	if handler, ok := w.handlers.Load(request.GetType()); ok {
		return handler.(contract.Handler)(ctx, request)
	}
	return nil, fmt.Errorf("it has no handler for a %s, only for %v", request.GetType(), sortedKeys(w.handlers.Range))
}

func sortedKeys(all func(yield func(key, value any) bool)) []string {
	var keys []string
	for key := range all {
		keys = append(keys, key.(string))
	}
	slices.Sort(keys)
	return keys
}
