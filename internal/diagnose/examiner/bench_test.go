package examiner

import (
	"strings"
	"testing"

	"github.com/muster/muster/internal/machine/exam"
)

func TestAMeasurementChecksEveryByte(t *testing.T) {
	const size = 200_000
	e := &examiner{Setting: exam.Setting{Data: exam.Hosts{Listen: "127.0.0.1", Advertise: "127.0.0.1"}}}
	b, err := e.openBench(exam.Request{Key: make([]byte, 32), Backend: "tcp", Size: size})
	if err != nil {
		t.Fatal(err)
	}
	defer b.endpoint.Close()
	source, err := b.allocate(size, nil)
	if err != nil {
		t.Fatal(err)
	}
	offer := b.offer
	offer.Region = uint64(source.region)
	fill(source.host, offer.Seed)
	if m, err := b.measure(offer); err != nil || m.Backend != "tcp" || m.Bytes < firstSize || m.Duration <= 0 || m.Latency <= 0 {
		t.Fatalf("measured %+v, %v", m, err)
	}
	source.host[firstSize-1]++
	if _, err := b.measure(offer); err == nil || !strings.Contains(err.Error(), "wrong bytes") {
		t.Errorf("one wrong byte gave %v", err)
	}
}
