package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/internal/spec/yamlfile"
)

// A configFile maps flags' names to their values, and subcommands' names to the same for them.
type configFile struct {
	path     string
	settings map[*pflag.Flag]setting
}

// readConfig checks the keys of the whole file, whichever command runs.
func readConfig(path string, root *cobra.Command) (map[*pflag.Flag]setting, error) {
	data, err := yamlfile.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", configFlag, err)
	}
	document, err := yamlfile.Parse(path, data, yamlfile.Limits{Bytes: 1 << 20})
	switch {
	case errors.Is(err, yamlfile.ErrEmpty): // All of it may be commented out.
		return nil, nil
	case err != nil:
		return nil, err
	case document.IsScalar(): // It is not quoted, since it may be the token's file.
		return nil, document.Errorf("this is not a config file; write a line such as `FLAG: VALUE` for each flag")
	}
	file := configFile{path, map[*pflag.Flag]setting{}}
	return file.settings, file.section(document, root)
}

func (c configFile) section(v yamlfile.Value, command *cobra.Command) error {
	entries, err := v.Entries()
	if err != nil {
		return err
	}
	fields := yamlfile.Fields{}
	for _, child := range command.Commands() {
		if child.IsAvailableCommand() && child.Name() != "completion" {
			fields[child.Name()] = func(v yamlfile.Value) error { return c.section(v, child) }
		}
	}
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if settable(flag.Name) && flag.Name != configFlag {
			fields[flag.Name] = func(v yamlfile.Value) error { return c.read(v, flag) }
		}
	})
	for _, entry := range entries { // Job files have underscores, so they come naturally.
		if read := fields[strings.ReplaceAll(entry.Key, "_", "-")]; read != nil {
			fields[entry.Key] = read
		} else if len(fields) == 0 || command.InheritedFlags().Lookup(entry.Key) != nil {
			return entry.Errorf("`%s` has no flag %s of its own; flags of every command go at the top of the file", command.CommandPath(), yamlfile.Quote(entry.Key))
		}
	}
	return v.Decode(fields)
}

func (c configFile) read(v yamlfile.Value, flag *pflag.Flag) error {
	if earlier, twice := c.settings[flag]; twice {
		return v.Errorf("%s is given twice, first at %s; keep one", flag.Name, earlier.origin)
	}
	values, err := valuesOf(v, flag)
	c.settings[flag] = setting{fmt.Sprintf("%s:%d", c.path, v.Line()), values}
	return err
}

// valuesOf returns what would be typed after the flag. The placeholder in its help says which shapes make sense.
func valuesOf(v yamlfile.Value, flag *pflag.Flag) ([]string, error) {
	placeholder, _ := pflag.UnquoteUsage(flag)
	switch kind := flag.Value.Type(); {
	case kind == "bool":
		value, err := v.Bool()
		return []string{strconv.FormatBool(value)}, err
	case kind == "int":
		value, err := v.Int()
		return []string{strconv.Itoa(value)}, err
	case repeats(flag) && strings.Contains(placeholder, "=") && !v.IsScalar() && !v.IsList():
		pairs, err := v.TextMap()
		var values []string
		for key, value := range pairs {
			values = append(values, key+"="+value)
		}
		slices.Sort(values)
		return values, err
	case repeats(flag):
		return v.Texts()
	case strings.Contains(placeholder, ","):
		values, err := v.Texts()
		return []string{strings.Join(values, ",")}, err
	}
	value, err := v.Text()
	if below, found := strings.CutPrefix(value, "~/"); found { // No shell has seen it.
		home, err := os.UserHomeDir()
		return []string{filepath.Join(home, below)}, v.Locate(err)
	}
	return []string{value}, err
}
