package gpu

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/placement"
)

func TestNamedMachinesAreValid(t *testing.T) {
	for _, name := range Machines() {
		wiring, err := SimulatedWiring(name)
		if err == nil {
			err = placement.Node{Name: name, Resources: placement.Resources{placement.GPU: 8}, Wiring: wiring}.Validate()
		}
		if err != nil {
			t.Error(err)
		}
	}
}

func TestAnyOtherMachineIsAFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pair.yaml")
	if err := os.WriteFile(file, []byte("matrix: [X NV2, NV2 X]"), 0o600); err != nil {
		t.Fatal(err)
	}
	if wiring, err := SimulatedWiring(file); err != nil || len(wiring.Matrix) != 2 {
		t.Errorf("got %v, %v", wiring, err)
	}
	if _, err := SimulatedWiring("nvswich"); !strings.Contains(fmt.Sprint(err), `did you mean "nvswitch"?`) {
		t.Errorf("error = %v", err)
	}
}
