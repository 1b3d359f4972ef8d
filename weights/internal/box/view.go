package box

import "iter"

// A View says where in some memory each byte of a tensor is, or would be if the memory had it.
type View struct {
	// Origin is the offset of the tensor's first byte. It is negative for most shards.
	Origin int64
	// Strides has one for each dimension. The last is 1.
	Strides []int64
}

// Strides returns those of a dense array.
func Strides(shape []int64) []int64 {
	strides := make([]int64, len(shape))
	for d := range shape {
		strides[d] = product(shape[d+1:])
	}
	return strides
}

// Place returns the view in which a box starts at an offset.
func Place(b Box, offset int64, strides []int64) View {
	return View{Origin: offset - View{Strides: strides}.Offset(b.Start), Strides: strides}
}

// Dense returns the view in which a box is one run of bytes from an offset.
func Dense(b Box, offset int64) View { return Place(b, offset, Strides(b.Size)) }

// Offset returns where an index is.
func (v View) Offset(index []int64) int64 {
	offset := v.Origin
	for d, i := range index {
		offset += i * v.Strides[d]
	}
	return offset
}

// IsRun reports whether a box is one run of bytes.
func (v View) IsRun(b Box) bool { return v.firstDense(b) == 0 }

// firstDense returns the first of the last dimensions in which a box is one run.
func (v View) firstDense(b Box) int {
	d, run := len(b.Size)-1, int64(1)
	for ; d >= 0 && (b.Size[d] == 1 || v.Strides[d] == run); d-- {
		run *= b.Size[d]
	}
	return d + 1
}

// A Run is bytes that follow each other in two views.
type Run struct{ To, From, Length int64 }

// Runs yields the longest runs that copy a box from one view to another, in row-major order.
func Runs(b Box, to, from View) iter.Seq[Run] {
	return func(yield func(Run) bool) {
		outer := max(to.firstDense(b), from.firstDense(b))
		var walk func(d int, run Run) bool
		walk = func(d int, run Run) bool {
			if d == outer {
				return yield(run)
			}
			for range b.Size[d] {
				if !walk(d+1, run) {
					return false
				}
				run.To, run.From = run.To+to.Strides[d], run.From+from.Strides[d]
			}
			return true
		}
		if b.Bytes() > 0 {
			walk(0, Run{to.Offset(b.Start), from.Offset(b.Start), product(b.Size[outer:])})
		}
	}
}
