//go:build gpu

package cuda_test

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/transport"
)

const handlesVariable = "MUSTER_TEST_HANDLES"

// inChild runs the calling test again in another process, which gets the handles of some ranges.
func inChild(t *testing.T, d *cuda.Device, environment []string, ranges ...transport.DeviceMemory) {
	t.Helper()
	var words []string
	for _, m := range ranges {
		h, err := d.Export(m)
		must(t, err)
		data, _ := h.MarshalBinary()
		words = append(words, hex.EncodeToString(data))
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", "^"+t.Name()+"$")
	child.Env = append(append(os.Environ(), environment...), handlesVariable+"="+strings.Join(words, " "))
	if output, err := child.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS") {
		t.Fatalf("the other process: %v\n%s", err, output)
	}
}

// fromParent returns the handles that inChild passed, or none in the parent.
func fromParent(t *testing.T) (handles []cuda.Handle) {
	for word := range strings.FieldsSeq(os.Getenv(handlesVariable)) {
		data, err := hex.DecodeString(word)
		must(t, err)
		var h cuda.Handle
		must(t, h.UnmarshalBinary(data))
		handles = append(handles, h)
	}
	return handles
}

func TestAnotherProcessReadsAndWritesExportedRanges(t *testing.T) {
	const size, length, second = 4 << 20, 1000, 3<<20 + 1
	d, data := cudatest.Open(t, 0), noise(1, size)
	handles := fromParent(t)
	if handles == nil {
		m, small := cudatest.Alloc(t, d, size), cudatest.Alloc(t, d, length)
		cudatest.Write(t, m, data)
		inChild(t, d, nil, part(m, 5, length), part(m, second, length), small)
		same(t, cudatest.Read(t, small), data[second:][:length])
		return
	}

	var mappings []*cuda.Mapping
	for _, h := range handles {
		mapping, err := d.Import(h)
		must(t, err)
		defer mapping.Close()
		mappings = append(mappings, mapping)
	}
	same(t, cudatest.Read(t, mappings[0].Memory()), data[5:][:length])
	// The first two share an allocation, which must stay until both have closed.
	mappings[0].Close()
	mappings[0].Close()
	must(t, d.Copy([]cuda.Copy{{To: mappings[2].Memory().Pointer, From: mappings[1].Memory().Pointer, Size: length}}))
	mappings[1].Close()
	refused(t, d.Check(mappings[1].Memory()), nil, "is not device memory")

	again, err := d.Import(handles[0])
	must(t, err)
	defer again.Close()
	same(t, cudatest.Read(t, again.Memory()), data[5:][:length])
}

func TestImportRefusesARangeBeyondTheAllocation(t *testing.T) {
	d := cudatest.Open(t, 0)
	handles := fromParent(t)
	if handles == nil {
		inChild(t, d, nil, part(cudatest.Alloc(t, d, 4<<20), 1, 8))
		return
	}
	data, _ := handles[0].MarshalBinary()
	for _, size := range []uint64{4 << 20, 1<<63 - 1, 1 << 63} {
		binary.LittleEndian.PutUint64(data[len(data)-8:], size)
		must(t, handles[0].UnmarshalBinary(data))
		_, err := d.Import(handles[0])
		refused(t, err, transport.ErrOutOfRange, "of an allocation of 4194304")
	}
}

func TestAProcessCannotImportItsOwnHandle(t *testing.T) {
	d := cudatest.Open(t, 0)
	h, err := d.Export(cudatest.Alloc(t, d, 4<<20))
	must(t, err)
	_, err = d.Import(h)
	refused(t, err, nil, "must be another process")
}

func TestExpandableMemoryHasNoHandle(t *testing.T) {
	d := cudatest.Open(t, 0)
	_, err := d.Export(cudatest.Expandable(t, d, 4<<20))
	refused(t, err, errors.ErrUnsupported, "expandable_segments")
}

func TestAnEmptyRangeCanBeShared(t *testing.T) {
	d := cudatest.Open(t, 0)
	h, err := d.Export(cudatest.Alloc(t, d, 0))
	must(t, err)
	mapping, err := d.Import(h)
	must(t, err)
	defer mapping.Close()
	if size := mapping.Memory().Size; size != 0 {
		t.Errorf("the mapping has %d bytes", size)
	}
}

func TestWhatAMachineLacksIsNamed(t *testing.T) {
	d := cudatest.Open(t, 0)
	if !cudatest.IsDouble(d) {
		t.Skip("only the double can be told to lack things")
	}
	m, handles := cudatest.Alloc(t, d, 4<<20), fromParent(t)
	if handles == nil {
		inChild(t, d, []string{"MUSTER_DOUBLE_IPC=0", "MUSTER_DOUBLE_DMABUF=0", "MUSTER_DOUBLE_CAPABILITY=8.6"}, m)
		return
	}
	_, err := d.Import(handles[0])
	refused(t, err, nil, "containers must share")
	_, _, err = d.DMABuf(m)
	refused(t, err, errors.ErrUnsupported, "open kernel module")
	if major, minor := d.ComputeCapability(); major != 8 || minor != 6 {
		t.Errorf("the compute capability is %d.%d, want 8.6", major, minor)
	}
}
