// Package weights moves versions of a model's weights from a publisher to any
// number of receivers.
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
// Published memory must not change until [Publication.Retire] has returned.
package weights
