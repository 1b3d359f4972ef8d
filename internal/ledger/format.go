package ledger

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/muster/muster/internal/pb"
)

// Format is the version of entries and snapshots.
const Format = 1

var (
	// ErrNewer reports an entry or a snapshot that this release cannot read. Going on would lose what it says.
	ErrNewer = errors.New("a newer Muster wrote it")
	// ErrUnknownEntry is ErrNewer for an entry of an unknown kind.
	ErrUnknownEntry = fmt.Errorf("%w: this release does not know its kind; upgrade", ErrNewer)
)

var (
	entryFields    = (&pb.Entry{}).ProtoReflect().Descriptor().Fields()
	snapshotFields = (&pb.Snapshot{}).ProtoReflect().Descriptor().Fields()
)

func checkFormat(format uint64) error {
	if format > Format {
		return fmt.Errorf("%w: it has format %d, and this release reads up to %d; upgrade", ErrNewer, format, Format)
	}
	return nil
}

// VetEntry says whether applying an encoded entry would give ErrNewer, far sooner than it could be decoded. Damage is not its concern.
func VetEntry(data []byte) error {
	verdict := ErrUnknownEntry
	for len(data) > 0 {
		number, _, size := protowire.ConsumeField(data)
		if size < 0 {
			return nil
		}
		if field := entryFields.ByNumber(number); field != nil && field.ContainingOneof() != nil {
			verdict = nil
		} else if err := vetField(data, entryFields.ByName("format").Number()); err != nil {
			return err
		}
		data = data[size:]
	}
	return verdict
}

// VetSnapshot is the same for the first bytes of a snapshot, which in every release are its format.
func VetSnapshot(start []byte) error {
	return vetField(start, snapshotFields.ByName("format").Number())
}

// vetField checks the format, if that is the field at the start of data.
func vetField(data []byte, formatField protowire.Number) error {
	number, kind, size := protowire.ConsumeTag(data)
	if size < 0 || number != formatField || kind != protowire.VarintType {
		return nil
	}
	format, _ := protowire.ConsumeVarint(data[size:])
	return checkFormat(format)
}
