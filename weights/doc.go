// Package weights moves versions of a model's weights from the ranks that
// publish them to any number of receivers, in whatever shards each side has.
//
// A publisher offers a version, over a safetensors checkpoint or its own memory:
//
//	publication, err := weights.PublishCheckpoint(ctx, endpoint, 1, "models/llama")
//	offer := publication.Offer() // Small; send it to the receivers in a message.
//
// A receiver loads it:
//
//	receiver := weights.NewReceiver(endpoint)
//	result, err := receiver.Load(ctx, offer)
//
// A receiver that is serving splits that in two. [Receiver.Stage] fetches and
// verifies a version in the background, and [Receiver.Commit] switches to it
// between steps. So it always holds one whole version, or knows that it holds
// none, and its tensors keep their addresses.
//
// A [Tensor] may hold [Shard]s of the model's tensors. The ranks of a trainer publish
// theirs [Among] a group, and each receiver takes only the bytes of those that it has
// given to [Receiver.Attach]. Receivers that want the same shards relay them to each other.
// A new replica loads from a running one, through [Receiver.Publish].
//
// Published memory must not change until [Publication.Retire] has returned.
package weights
