package weights

// ChunkSize lets small tensors have many chunks.
func ChunkSize(bytes int64) Option { return func(o *options) { o.chunkSize = bytes } }

// Machine lets one process stand for several machines.
func Machine(name string) Option { return func(o *options) { o.machine = name } }

// Pinned counts the receiver's pinned buffers. No call may be under way.
func (r *Receiver) Pinned() (count int) {
	for range workers {
		buffer := <-r.summer.idle
		if r.summer.idle <- buffer; buffer.unpin != nil {
			count++
		}
	}
	return count
}
