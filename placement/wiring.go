package placement

import (
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/internal/wording"
)

// Wiring says how a node's GPUs reach each other and its RDMA NICs.
type Wiring struct {
	// NICs names the RDMA devices, such as mlx5_0.
	NICs []string `json:"nics,omitempty"`
	// Matrix has a row for each GPU, in order of index, as `nvidia-smi topo -m`
	// prints it. A row has a word for each GPU, and then one for each NIC:
	//
	//	X      the GPU itself
	//	NV4    so many NVLinks, direct or through NVSwitches
	//	PIX    one PCIe switch
	//	PXB    several PCIe switches
	//	PHB    a PCIe host bridge
	//	NODE   several host bridges of one NUMA node
	//	SYS    the link between NUMA nodes
	Matrix []string `json:"matrix,omitempty"`
}

// pcieLinks are the words for paths without NVLink, the farthest first.
var pcieLinks = []string{"SYS", "NODE", "PHB", "PXB", "PIX"}

// A nearness grades a path. Higher is better, and any NVLink beats PCIe.
type nearness int

// parse returns the nearness of each GPU to each GPU and NIC, or nil if there is no matrix.
func (w Wiring) parse(gpus int) (wires, error) {
	for i, name := range w.NICs {
		if err := naming.CheckWord("NIC name", name); err != nil {
			return nil, yamlfile.At(err, "nics", i)
		}
	}
	if len(w.Matrix) != 0 && len(w.Matrix) != gpus {
		return nil, yamlfile.At(yamlfile.Invalidf("the matrix has %s for %s", wording.Count(len(w.Matrix), "row"), wording.Count(gpus, "GPU")), "matrix")
	}
	var rows wires
	for i, text := range w.Matrix {
		words := strings.Fields(strings.ToUpper(text))
		if len(words) != gpus+len(w.NICs) {
			return nil, yamlfile.At(yamlfile.Invalidf("row %d has %s, for %s and %s", i, wording.Count(len(words), "word"), wording.Count(gpus, "GPU"), wording.Count(len(w.NICs), "NIC")), "matrix", i)
		}
		row := make([]nearness, len(words))
		for j, word := range words {
			var err error
			if row[j], err = parseLink(word, i == j); err == nil && j < i && row[j] != rows[j][i] {
				err = yamlfile.Invalidf("it is %s, but row %d says otherwise", word, j)
			}
			if err != nil {
				return nil, yamlfile.In("row "+strconv.Itoa(i)+", column "+strconv.Itoa(j), err, "matrix", i)
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func parseLink(word string, self bool) (nearness, error) {
	const mostLinks = 255
	var links int
	if digits, isNVLink := strings.CutPrefix(word, "NV"); isNVLink {
		links, _ = strconv.Atoi(digits) // What is no number, or too large, is out of range below.
	}
	switch {
	case self != (word == "X"):
		return 0, yamlfile.Invalidf("it is %s; X stands where a GPU meets itself, and only there", yamlfile.Quote(word))
	case self:
		return 0, nil
	case links > 0 && links <= mostLinks:
		return nearness(10 * links), nil
	case slices.Contains(pcieLinks, word):
		return nearness(1 + slices.Index(pcieLinks, word)), nil
	}
	return 0, yamlfile.Invalidf("it is %s; write PIX, PXB, PHB, NODE, SYS, or NV and a number of links", yamlfile.Quote(word))
}
