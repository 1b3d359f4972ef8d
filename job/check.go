package job

import (
	"cmp"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/muster/muster/internal/spec/accelerator"
	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/placement"
)

var (
	portName     = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,62}$`)
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

	rankVariables  = []string{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"}
	storeVariables = []string{"MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_USE_AGENT_STORE"}
	storeHosts     = []string{string(NodeStore), string(Rank0Store), string(NoStore)}
	visibilities   = []string{string(InstanceDevices), string(OwnDevices), string(UnchangedDevices)}
)

// checkFields makes the checks that need no defaults, and no second role.
func (s Spec) checkFields() error {
	request := s.request()
	request.Bundles = []placement.Resources{{placement.CPU: 1}}
	if err := cmp.Or(request.Validate(), checkNoNUL("working_dir", s.WorkingDir), checkNoNUL("excludes", s.Excludes...)); err != nil {
		return err
	}
	switch {
	case len(s.Roles) == 0:
		return invalid("roles", "the job has no roles; give at least one, as in roles: {main: {command: [python, train.py]}}")
	case len(s.Roles) > maxWorkers:
		return invalid("roles", "the job has %d roles; the limit is 65,536 workers in all", len(s.Roles))
	}
	for _, r := range s.Roles {
		if err := naming.Check(r.Name); err != nil {
			return yamlfile.In("role", err, "roles", r.Name)
		}
		if err := cmp.Or(r.checkAmounts(), yamlfile.At(r.LabelSelector.Validate(), "label_selector"), r.checkProgram(), r.checkStore(), r.checkEnv(), r.checkPorts()); err != nil {
			return r.blame(err)
		}
	}
	return nil
}

func (r Role) checkAmounts() error {
	for _, count := range []struct {
		field string
		value int
	}{{"workers", r.Workers}, {"instance_size", r.InstanceSize}, {"min_instances", r.MinInstances}, {"max_restarts", r.MaxRestarts}} {
		if count.value < 0 {
			return invalid(count.field, "%s is %d; it cannot be negative", count.field, count.value)
		}
	}
	if len(r.Resources) == 0 {
		return nil
	}
	return yamlfile.In("resources", r.Resources.Validate(), "resources")
}

func (r Role) checkProgram() error {
	switch hasCommand, hasBinary := len(r.Command) > 0, r.Binary != ""; {
	case hasCommand && hasBinary:
		return invalid("binary", "it has both a command and a binary; keep one")
	case !hasCommand && !hasBinary:
		return invalid("command", "it has nothing to run; give a command, as in command: [python, train.py], or a binary")
	case hasCommand && len(r.Args) > 0:
		return invalid("args", "args goes with binary; put a command's arguments in its list")
	case hasCommand && strings.TrimSpace(r.Command[0]) == "":
		return invalid("command", "the first item of command is empty; it must name a program")
	}
	return cmp.Or(checkNoNUL("command", r.Command...), checkNoNUL("binary", r.Binary), checkNoNUL("args", r.Args...))
}

func (r Role) checkEnv() error {
	if v := string(r.VisibleDevices); v != "" && !slices.Contains(visibilities, v) {
		return invalid("visible_devices", "visible_devices is %s; %s", yamlfile.Quote(v), yamlfile.Suggest(v, visibilities, "choices"))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Env)) {
		var problem string
		switch {
		case !variableName.MatchString(name):
			problem = "is not a variable's name; use letters, digits and _, and no digit first"
		case slices.Contains(rankVariables, name):
			problem = "is set by Muster for each worker; remove it"
		case slices.Contains(storeVariables, name) && r.storeHost() != NoStore:
			problem = "is set by Muster for the rendezvous store; remove it, or set store: none"
		case strings.HasPrefix(name, "MUSTER_") && !naming.UsersMaySet(name):
			problem = "starts with MUSTER_, like the variables that Muster sets; choose another name"
		case selectsDevices(name) && r.VisibleDevices != UnchangedDevices:
			problem = "is set by Muster to the reserved devices; remove it, or set visible_devices: unchanged"
		case strings.ContainsRune(r.Env[name], 0):
			problem = "has a NUL byte in its value, which no program can be given"
		default:
			continue
		}
		return yamlfile.At(yamlfile.Invalidf("env: %s %s", yamlfile.Quote(name), problem), "env", name)
	}
	return nil
}

func (r Role) checkStore() error {
	if host := string(r.Store); host != "" && !slices.Contains(storeHosts, host) {
		return invalid("store", "store is %s; %s", yamlfile.Quote(host), yamlfile.Suggest(host, storeHosts, "choices"))
	}
	if len(r.StoreAllow) > 0 && r.storeHost() != NodeStore {
		return invalid("store_allow", "store_allow has no effect with store: %s, since only a node's store checks who connects; remove it, or set store: node", r.storeHost())
	}
	for i, text := range r.StoreAllow {
		address, err := netip.ParseAddr(text)
		if _, asNetwork := netip.ParsePrefix(text); asNetwork != nil && (err != nil || address.Zone() != "") {
			return yamlfile.At(yamlfile.Invalidf("store_allow has %s; give an IP address, or a network such as 10.1.0.0/16", yamlfile.Quote(text)), "store_allow", i)
		}
	}
	return nil
}

func selectsDevices(variable string) bool {
	return slices.ContainsFunc(accelerator.Names, func(kind string) bool { return accelerator.Variable(kind) == variable })
}

func (r Role) checkPorts() error {
	byVariable := map[string]string{}
	for i, name := range r.Ports {
		if !portName.MatchString(name) {
			return yamlfile.At(yamlfile.Invalidf("%s is not a port's name; Muster chooses the number, so give a name such as http: a letter, then up to 62 letters, digits, - or _",
				yamlfile.Quote(name)), "ports", i)
		}
		variable := PortVariable(name)
		if other, taken := byVariable[variable]; taken {
			return yamlfile.At(yamlfile.Invalidf("the ports %q and %q would both be in %s; rename or remove one", other, name, variable), "ports", i)
		}
		byVariable[variable] = name
	}
	if r.ReadyPath == "" {
		return nil
	}
	if len(r.Ports) == 0 {
		return invalid("ready_path", "ready_path needs a port to ask on; add ports: [http]")
	}
	if _, err := url.ParseRequestURI(r.ReadyPath); err != nil || r.ReadyPath[0] != '/' || strings.Contains(r.ReadyPath, " ") {
		return invalid("ready_path", "ready_path is %s; it must be an HTTP path, such as /health", yamlfile.Quote(r.ReadyPath))
	}
	return nil
}

func checkNoNUL(field string, texts ...string) error {
	for i, text := range texts {
		if strings.ContainsRune(text, 0) {
			return yamlfile.At(yamlfile.Invalidf("%s has a NUL byte in %s; remove it", field, yamlfile.Quote(text)), field, i)
		}
	}
	return nil
}
