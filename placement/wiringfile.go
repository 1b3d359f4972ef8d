package placement

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/internal/wording"
)

var (
	// nvidia-smi underlines its header even in a file. Pasting can lose the escape character.
	underlining = regexp.MustCompile("(\x1b|\\^\\[)?\\[[0-9;]*m")
	gpuHeading  = regexp.MustCompile(`^GPU\d+$`)
	nicLegend   = regexp.MustCompile(`(?m)^\s*(NIC\d+):[ \t]*(\S+)`)
)

// ParseWiring reads the wiring of one machine: a [Wiring] in YAML or JSON, or what
// `nvidia-smi topo -m` prints. The file's name is used only in messages. The
// error gives the line, and matches ErrInvalid.
func ParseWiring(file string, data []byte) (Wiring, error) {
	if len(data) <= yamlfile.MaxSize { // Parse refuses any other.
		text, err := yamlfile.PlainText(file, underlining.ReplaceAll(data, nil))
		if err != nil {
			return Wiring{}, err
		}
		if table := (topoTable{file, text}); table.header() >= 0 {
			return table.read()
		}
	}
	root, err := yamlfile.Parse(file, data, yamlfile.Limits{Bytes: yamlfile.MaxSize})
	if err != nil {
		return Wiring{}, err
	}
	w, err := readWiring(root)
	if err != nil {
		return Wiring{}, err
	}
	if len(w.Matrix) == 0 {
		return Wiring{}, root.Errorf("a machine needs a matrix, with a row for each GPU")
	}
	_, err = w.parse(len(w.Matrix))
	return w, root.Locate(err)
}

func readWiring(v yamlfile.Value) (w Wiring, err error) {
	err = v.Decode(yamlfile.Fields{
		"nics":   yamlfile.ListInto(&w.NICs, "NIC", yamlfile.Value.Text),
		"matrix": yamlfile.ListInto(&w.Matrix, "row", readWiringRow),
	})
	return w, err
}

// readWiringRow takes a row as one text, or as a list of its words.
func readWiringRow(v yamlfile.Value) (string, error) {
	if v.IsScalar() {
		text, err := v.Text()
		return wiringRow(strings.Fields(text)), err
	}
	words, err := yamlfile.List(v, "word", yamlfile.Value.Text)
	return wiringRow(words), err
}

func wiringRow(words []string) string { return strings.ToUpper(strings.Join(words, " ")) }

// A topoTable is the output of `nvidia-smi topo -m`, perhaps with other lines around it.
type topoTable struct{ file, text string }

// header returns the position of the line that names the columns, or -1.
func (t topoTable) header() int {
	return slices.IndexFunc(strings.Split(t.text, "\n"), func(line string) bool {
		words := strings.Fields(line)
		return len(words) > 0 && words[0] == "GPU0"
	})
}

func (t topoTable) read() (w Wiring, err error) {
	lines, header := strings.Split(t.text, "\n"), t.header()
	at := func(line int, err error) error { return yamlfile.In(t.file+":"+strconv.Itoa(line+1), err) }
	columns := strings.Fields(lines[header])
	if slices.Contains(columns, "X") {
		return w, at(header, yamlfile.Invalidf("the line that names the columns is missing; give all that nvidia-smi topo -m prints"))
	}
	if affinities := slices.Index(columns, "CPU"); affinities >= 0 {
		columns = columns[:affinities]
	}
	w.NICs = t.nics(columns)
	gpus := len(columns) - len(w.NICs)
	for i := header + 1; i < len(lines); i++ {
		words := strings.Fields(lines[i])
		if len(words) == 0 || !gpuHeading.MatchString(words[0]) {
			continue
		}
		row := len(w.Matrix)
		if row == gpus || words[0] != columns[row] {
			return w, at(i, yamlfile.Invalidf("the row of %s is out of place; each GPU has one row, in the order of the columns", words[0]))
		}
		if words = words[1:]; len(words) < len(columns) {
			return w, at(i, yamlfile.Invalidf("the row has %s for %s; was the line wrapped?", wording.Count(len(words), "word"), wording.Count(len(columns), "column")))
		}
		for column, name := range columns {
			if _, err := parseLink(strings.ToUpper(words[column]), column == row); err != nil {
				return w, at(i, yamlfile.In("column "+name, err))
			}
		}
		w.Matrix = append(w.Matrix, wiringRow(words[:len(columns)]))
	}
	if len(w.Matrix) < gpus {
		return w, at(header, yamlfile.Invalidf("%s has a column, but no row", columns[len(w.Matrix)]))
	}
	_, err = w.parse(gpus)
	return w, at(header, err)
}

// nics names the columns that follow the GPUs'. Newer drivers number them, and give the names in a legend.
func (t topoTable) nics(columns []string) []string {
	first := slices.IndexFunc(columns, func(column string) bool { return !gpuHeading.MatchString(column) })
	if first < 0 {
		return nil
	}
	legend := map[string]string{}
	for _, entry := range nicLegend.FindAllStringSubmatch(t.text, -1) {
		legend[entry[1]] = entry[2]
	}
	var names []string
	for _, column := range columns[first:] {
		names = append(names, cmp.Or(legend[column], column))
	}
	return names
}
