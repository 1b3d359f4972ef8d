package weights

import (
	"context"
	"encoding/binary"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/transport"
)

// Messages pass through a group as two tensors in host memory: their length, and then their bytes.

const lengthSize = 8

func onHost(bytes []byte) transport.Tensor { return transport.HostTensor(transport.U8, bytes) }

// encode ends the group for a message that cannot be sent, since the others would wait for it.
func encode(group transport.Group, message proto.Message) (length, body []byte) {
	body, err := proto.Marshal(message)
	if err == nil && len(body) > maxMessage {
		err = fmt.Errorf("a manifest of %d bytes is over the limit of %d", len(body), maxMessage)
	}
	if err != nil {
		group.Abort(err)
	}
	return binary.LittleEndian.AppendUint64(nil, uint64(len(body))), body
}

func lengthOf(length []byte) int { return int(min(binary.LittleEndian.Uint64(length), maxMessage)) }

// put sends a message with a call that sends a tensor.
func put(group transport.Group, message proto.Message, send func(transport.Tensor) error) error {
	length, body := encode(group, message)
	if err := send(onHost(length)); err != nil {
		return err
	}
	return send(onHost(body))
}

// get is the other end of put.
func get(message proto.Message, receive func(transport.Tensor) error) error {
	length := make([]byte, lengthSize)
	if err := receive(onHost(length)); err != nil {
		return err
	}
	body := make([]byte, lengthOf(length))
	if err := receive(onHost(body)); err != nil {
		return err
	}
	return proto.Unmarshal(body, message)
}

func sendTo(ctx context.Context, group transport.Group, rank int, message proto.Message) error {
	return put(group, message, func(t transport.Tensor) error { return group.Send(ctx, rank, t) })
}

func receiveFrom(ctx context.Context, group transport.Group, rank int, message proto.Message) error {
	return get(message, func(t transport.Tensor) error { return group.Receive(ctx, rank, t) })
}

// broadcast gives every rank the message of rank 0.
func broadcast(ctx context.Context, group transport.Group, message proto.Message) error {
	call := func(t transport.Tensor) error { return group.Broadcast(ctx, 0, t) }
	if group.Rank() == 0 {
		return put(group, message, call)
	}
	return get(message, call)
}

// gather gives every rank the messages of all.
func gather[M proto.Message](ctx context.Context, group transport.Group, mine M) ([]M, error) {
	length, body := encode(group, mine)
	lengths := make([]byte, lengthSize*group.Size())
	if err := group.AllGather(ctx, transport.Partition{Whole: onHost(lengths), Part: onHost(length)}); err != nil {
		return nil, err
	}
	longest := 0
	for rank := range group.Size() {
		longest = max(longest, lengthOf(lengths[rank*lengthSize:]))
	}
	bodies := make([]byte, longest*group.Size())
	own := bodies[group.Rank()*longest:][:longest]
	copy(own, body)
	if err := group.AllGather(ctx, transport.Partition{Whole: onHost(bodies), Part: onHost(own)}); err != nil {
		return nil, err
	}
	all := make([]M, group.Size())
	for rank := range all {
		all[rank] = mine.ProtoReflect().New().Interface().(M)
		if err := proto.Unmarshal(bodies[rank*longest:][:lengthOf(lengths[rank*lengthSize:])], all[rank]); err != nil {
			group.Abort(err)
			return nil, &transport.RankError{Rank: rank, Err: err}
		}
	}
	return all, nil
}
