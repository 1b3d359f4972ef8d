package nccl

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"

	"github.com/muster/muster/transport"
)

// An intent is a call or a message, as far as ranks must agree on it.
type intent struct {
	action  string
	tensors []transport.Tensor
}

// A claim is an intent as it travels.
type claim struct {
	Digest uint64
	Text   [248]byte
}

func (i intent) digest() uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(i.action))
	var item []byte
	for _, t := range i.tensors {
		item = binary.LittleEndian.AppendUint64(item[:0], uint64(t.Size()))
		item = append(append(item, t.DType...), place(t)...)
		hash.Write(item)
	}
	return hash.Sum64()
}

func place(t transport.Tensor) string {
	if t.Device != nil {
		return "the GPU"
	}
	return "the host"
}

func (i intent) claim() claim {
	const shown = 3
	words := i.action
	for n, t := range i.tensors[:min(len(i.tensors), shown)] {
		words += fmt.Sprintf("%s %d bytes of %s on %s", []string{" of", ","}[min(n, 1)], t.Size(), t.DType, place(t))
	}
	if rest := i.tensors[min(len(i.tensors), shown):]; len(rest) > 0 {
		words += fmt.Sprintf(" and %d more (digest %08x)", len(rest), uint32(intent{tensors: rest}.digest()))
	}
	c := claim{Digest: i.digest()}
	copy(c.Text[:], words)
	return c
}

func (c claim) String() string { return text(c.Text[:]) }

func (c claim) bytes() []byte {
	return append(binary.LittleEndian.AppendUint64(nil, c.Digest), c.Text[:]...)
}

func parseClaim(data []byte) claim {
	return claim{Digest: binary.LittleEndian.Uint64(data), Text: [248]byte(data[8:])}
}

// agree returns once every rank has the same intent. So a kernel is launched only when its
// peers are about to be, and does not hold the GPU against other groups while a rank is late.
func (g *group) agree(i intent) error {
	// The greatest digest and the greatest complement are those of one value only if all are equal.
	digest := i.digest()
	bounds := binary.NativeEndian.AppendUint64(binary.NativeEndian.AppendUint64(nil, digest), ^digest)
	if err := g.host.AllReduce(g.life, transport.Max, transport.HostTensor(transport.U64, bounds)); err != nil {
		return g.adopt(err)
	}
	if binary.NativeEndian.Uint64(bounds) == ^binary.NativeEndian.Uint64(bounds[8:]) {
		return nil
	}
	claims, err := gather(g.life, g.host, i.claim())
	if err != nil {
		return g.adopt(err)
	}
	camps := divide(claims, func(c claim) uint64 { return c.Digest })
	most, odd := camps[0], camps[len(camps)-1][0]
	// Every rank reaches this verdict. An abort could overtake the claims, and hide it from some.
	return g.adopt(&transport.RankError{Rank: odd, Err: fmt.Errorf("%w: it calls %v, but on %v it is %v",
		transport.ErrDisagree, claims[odd], most, claims[most[0]])})
}
