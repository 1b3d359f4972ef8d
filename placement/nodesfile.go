package placement

import (
	"slices"
	"strings"

	"github.com/muster/muster/internal/spec/placefile"
	"github.com/muster/muster/internal/spec/yamlfile"
)

const alive, draining, dead = "ALIVE", "DRAINING", "DEAD"

var nodeStates = []string{alive, draining, dead}

// ParseNodes reads a list of nodes in YAML or JSON, as `muster nodes --json`
// prints it. Each needs a name and resources, and may have state, available,
// labels, gpus, wiring and node_rank. One of those that is misspelt is refused,
// and other fields are ignored. DEAD nodes are left out. The file's name is used
// only in messages. The error gives the line, and matches ErrInvalid.
func ParseNodes(file string, data []byte) ([]Node, error) {
	root, err := yamlfile.Parse(file, data, yamlfile.Limits{Bytes: placefile.MaxNodesSize})
	if err != nil {
		return nil, err
	}
	var nodes []Node
	lines := map[string]int{}
	err = root.Each("node", func(v yamlfile.Value) error {
		n, state, err := readNode(v)
		switch {
		case err != nil || state == dead:
			return err
		case n.Name == "" || n.Resources == nil:
			return v.Errorf("a node needs a name and resources")
		case lines[n.Name] != 0:
			return v.Errorf("the node %q is listed twice, first on line %d", n.Name, lines[n.Name])
		}
		lines[n.Name] = v.Line()
		nodes = append(nodes, n)
		return v.Locate(n.Validate())
	})
	if err != nil {
		return nil, err
	}
	return nodes, nil
}

func readNode(v yamlfile.Value) (n Node, state string, err error) {
	state = alive
	err = v.DecodeAmongOthers(yamlfile.Fields{
		"name":      yamlfile.Into(&n.Name, yamlfile.Value.Text),
		"state":     yamlfile.Into(&state, yamlfile.Parsed(parseNodeState)),
		"resources": yamlfile.Into(&n.Resources, readResources),
		"available": yamlfile.Into(&n.Available, readResources),
		"labels":    yamlfile.Into(&n.Labels, yamlfile.Value.TextMap),
		"gpus":      func(v yamlfile.Value) error { return v.Each("GPU entry", n.readDevice) },
		"wiring":    yamlfile.Into(&n.Wiring, readWiring),
		"node_rank": yamlfile.Into(&n.NodeRank, readNodeRank),
	})
	n.Draining = state == draining
	return n, state, err
}

func readNodeRank(v yamlfile.Value) (*int, error) {
	rank, err := v.Int()
	if err == nil && rank < 0 {
		err = v.Errorf("node_rank is %d; it cannot be negative", rank)
	}
	return &rank, err
}

func parseNodeState(text string) (string, error) {
	state := strings.ToUpper(strings.TrimSpace(text))
	if !slices.Contains(nodeStates, state) {
		return "", yamlfile.Invalidf("unknown state %s; %s", yamlfile.Quote(text), yamlfile.Suggest(text, nodeStates, "states"))
	}
	return state, nil
}

// readDevice adds a device that is given as its index, or as a mapping.
func (n *Node) readDevice(v yamlfile.Value) error {
	if v.IsScalar() {
		index, err := v.Int()
		n.GPUs = append(n.GPUs, index)
		return err
	}
	index := len(n.GPUs)
	var share float64
	var hasShare bool
	var fault string
	err := v.DecodeAmongOthers(yamlfile.Fields{
		"index":     yamlfile.Into(&index, yamlfile.Value.Int),
		"fault":     yamlfile.Into(&fault, readFault),
		"simulated": yamlfile.Into(&n.Simulated, yamlfile.Value.Bool),
		"available": func(v yamlfile.Value) (err error) {
			share, err = v.Number()
			hasShare = true
			return err
		},
	})
	n.GPUs = append(n.GPUs, index)
	if fault != "" {
		n.FaultyGPUs = append(n.FaultyGPUs, index)
	} else if hasShare {
		if n.AvailableGPUs == nil {
			n.AvailableGPUs = map[int]float64{}
		}
		n.AvailableGPUs[index] = share
	}
	return err
}

// readFault reads a cause. Written by hand, it may be true or false instead.
func readFault(v yamlfile.Value) (string, error) {
	if faulty, err := v.Bool(); err == nil && !faulty {
		return "", nil
	}
	return v.Text()
}
