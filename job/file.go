package job

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/spec/placefile"
	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/placement"
)

// ReadFile reads and validates a job file, in YAML or JSON. Its working_dir and
// each binary must exist. They are taken from the file's folder, and come back
// as absolute paths. Defaults are left for Layout to fill in.
//
// An error about the contents gives the line, and matches placement.ErrInvalid.
// If the file cannot be read, the error wraps that of the operating system.
func ReadFile(path string) (Spec, error) {
	data, err := yamlfile.ReadFile(path)
	if err != nil {
		return Spec{}, fmt.Errorf("cannot read the job file: %w", err)
	}
	s, root, err := parse(path, data)
	if err != nil {
		return Spec{}, err
	}
	if err := s.findPaths(filepath.Dir(path)); err != nil {
		return Spec{}, root.Locate(err)
	}
	return s, nil
}

// Parse is like ReadFile, for a file's contents. It leaves paths as they are written,
// and does not look for them. The file's name is used only in messages.
func Parse(file string, data []byte) (Spec, error) {
	s, _, err := parse(file, data)
	return s, err
}

func parse(file string, data []byte) (Spec, yamlfile.Value, error) {
	root, err := yamlfile.Parse(file, data, placefile.Limits)
	if err != nil {
		return Spec{}, root, err
	}
	if bundles, found := root.Field("bundles"); found {
		return Spec{}, root, bundles.Errorf("a job has roles, not bundles; a file with bundles is for `muster group create`")
	}
	var s Spec
	err = placefile.Decode(root, yamlfile.Fields{
		"name":        yamlfile.Into(&s.Name, yamlfile.Value.Text),
		"namespace":   yamlfile.Into(&s.Namespace, yamlfile.Value.Text),
		"priority":    yamlfile.Into(&s.Priority, yamlfile.Value.Int),
		"preemptible": yamlfile.Into(&s.Preemptible, yamlfile.Value.Bool),
		"working_dir": yamlfile.Into(&s.WorkingDir, yamlfile.Value.Text),
		"excludes":    yamlfile.Into(&s.Excludes, yamlfile.Value.Texts),
		"strategy":    yamlfile.Into(&s.Strategy, yamlfile.Parsed(placement.ParseStrategy)),
		"topology":    yamlfile.Into(&s.Topology, placefile.Topology[placement.Domain]),
		"roles":       yamlfile.Into(&s.Roles, readRoles),
		placefile.DeviceGroups: func(yamlfile.Value) error {
			groups, err := placement.ParseDeviceGroups(file, data)
			s.DeviceGroups = &groups
			return err
		},
	})
	if err == nil {
		err = root.Locate(s.Validate())
	}
	if err != nil {
		return Spec{}, root, err
	}
	return s, root, nil
}

func readRoles(v yamlfile.Value) ([]Role, error) {
	entries, err := v.Entries()
	if err != nil {
		return nil, err
	}
	var roles []Role
	for _, entry := range entries {
		r := Role{Name: entry.Key}
		err := entry.Named("role " + yamlfile.Quote(r.Name)).Decode(yamlfile.Fields{
			"workers":         yamlfile.Into(&r.Workers, yamlfile.Value.Count),
			"resources":       yamlfile.Into(&r.Resources, readResources),
			"label_selector":  yamlfile.Into(&r.LabelSelector, placefile.Selector[placement.Selector]),
			"topology":        yamlfile.Into(&r.Topology, placefile.Topology[placement.Domain]),
			"command":         yamlfile.Into(&r.Command, readWords),
			"binary":          yamlfile.Into(&r.Binary, yamlfile.Value.Text),
			"args":            yamlfile.Into(&r.Args, readWords),
			"env":             yamlfile.Into(&r.Env, yamlfile.Value.TextMap),
			"colocate_with":   yamlfile.Into(&r.ColocateWith, yamlfile.Value.Text),
			"instance_size":   yamlfile.Into(&r.InstanceSize, yamlfile.Value.Count),
			"ports":           yamlfile.Into(&r.Ports, yamlfile.Value.Texts),
			"ready_path":      yamlfile.Into(&r.ReadyPath, yamlfile.Value.Text),
			"after":           yamlfile.Into(&r.After, yamlfile.Value.Texts),
			"service":         yamlfile.Into(&r.Service, yamlfile.Value.Bool),
			"min_instances":   yamlfile.Into(&r.MinInstances, yamlfile.Value.Count),
			"max_restarts":    yamlfile.Into(&r.MaxRestarts, yamlfile.Value.Int),
			"visible_devices": yamlfile.Into(&r.VisibleDevices, readChoice[Visibility]),
			"store":           yamlfile.Into(&r.Store, readChoice[StoreHost]),
			"store_allow":     yamlfile.Into(&r.StoreAllow, yamlfile.Value.Texts),
		})
		if err != nil {
			return nil, err
		}
		roles = append(roles, r)
	}
	return roles, nil
}

func readResources(v yamlfile.Value) (placement.Resources, error) {
	resources, err := placefile.Resources(v, placement.ParseMemory)
	if err == nil && len(resources) == 0 {
		err = v.Errorf("resources is empty; give an amount, or leave it out for the default")
	}
	return resources, err
}

func readChoice[T ~string](v yamlfile.Value) (T, error) {
	text, err := v.Text()
	return T(strings.ToLower(strings.TrimSpace(text))), err
}

// plainWords matches a command line that means the same split at its spaces, and
// whose words need no quotes in a YAML list.
var plainWords = regexp.MustCompile(`^[\w./][\w./-]*( +[\w./=+-]+)*$`)

// readWords reads a list of arguments. It does not split one string, since that
// would be a guess at which shell was meant.
func readWords(v yamlfile.Value) ([]string, error) {
	if !v.IsScalar() {
		return v.Texts()
	}
	text, err := v.Text()
	if err != nil {
		return nil, err
	}
	const longest = 200
	text = strings.TrimSpace(text)
	list := "[first, second]"
	switch isCommand := v.Name() == "command"; {
	case len(text) <= longest && (plainWords.MatchString(text) || !isCommand && plainWords.MatchString("x "+text)):
		list = "[" + strings.Join(strings.Fields(text), ", ") + "]"
	case isCommand && len(text) <= longest:
		list = "[sh, -c, " + strconv.Quote(text) + "]"
	case isCommand:
		list = `[sh, -c, "..."]`
	}
	return nil, v.Errorf("%s is one string, but must be a list; write %[1]s: %s", v.Name(), list)
}

// findPaths makes the job's paths absolute, and checks what they lead to.
func (s *Spec) findPaths(folder string) error {
	if err := findPath("working_dir", &s.WorkingDir, folder, "folder", fs.FileMode.IsDir); err != nil {
		return err
	}
	for i := range s.Roles {
		r := &s.Roles[i]
		if err := findPath("binary", &r.Binary, folder, "file", fs.FileMode.IsRegular); err != nil {
			return r.blame(err)
		}
	}
	return nil
}

func findPath(field string, path *string, folder, kind string, isKind func(fs.FileMode) bool) error {
	if *path == "" {
		return nil
	}
	full := *path
	if !filepath.IsAbs(full) {
		full = filepath.Join(folder, full)
	}
	full, err := filepath.Abs(full)
	if err != nil {
		return invalid(field, "%s: %v", field, err)
	}
	switch info, err := os.Stat(full); {
	case errors.Is(err, fs.ErrNotExist):
		return invalid(field, "%s: there is no %s %q; a relative path starts at the job file's folder", field, kind, full)
	case err != nil:
		return invalid(field, "%s: %v", field, err)
	case !isKind(info.Mode()):
		return invalid(field, "%s: %q is not a %s", field, full, kind)
	}
	*path = full
	return nil
}
