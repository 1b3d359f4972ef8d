package cuda

// spares bounds what a pool keeps after a burst.
const spares = 64

// A pool keeps streams or events, which are too slow to make for each copy. A
// sync.Pool would drop them without telling the driver.
type pool[T any] struct {
	idle    chan T
	create  func() (T, error)
	destroy func(T) error
}

func newPool[T any](create func() (T, error), destroy func(T) error) pool[T] {
	return pool[T]{make(chan T, spares), create, destroy}
}

func (p pool[T]) get() (T, error) {
	select {
	case handle := <-p.idle:
		return handle, nil
	default:
		return p.create()
	}
}

// put takes a handle back. A stream must have no work left, or its next user would wait for that.
func (p pool[T]) put(handle T) {
	select {
	case p.idle <- handle:
	default:
		p.discard(handle)
	}
}

// discard does not wait: the driver lets go of the handle once its work is done.
func (p pool[T]) discard(handle T) {
	_ = p.destroy(handle) // Fails only in a broken context, which every other call reports.
}
